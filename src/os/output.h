/* The files that options name. */
#ifndef MARKUS_OS_OUTPUT_H
#define MARKUS_OS_OUTPUT_H

#include "base/base.h"

/* Opens `pattern` for writing, with %p replaced by the process id, and a leading ~ by HOME. `mode`
 * is O_TRUNC or O_APPEND. Refuses a link that someone else may have planted. Returns a descriptor
 * or -errno. */
int output_open(const char *pattern, int mode);

/* Writes `text` to such a file. Returns 0 or -errno. */
long output_to_file(const char *pattern, int mode, const char *text, size_t length);

#endif
