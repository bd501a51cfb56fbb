/* The report of dangling pointers. */
#ifndef MARKUS_COMMAND_DANGLING_H
#define MARKUS_COMMAND_DANGLING_H

#include "style.h"

/* Reports on the raw records at `paths`, and adds the number of groups to *found. Returns false if
 * one was unreadable or damaged. */
bool dangling_write(FILE *out, char *const *paths, size_t count, const struct report_style *style,
                    size_t *found);

/* Runs a program, reports to `destination` or else standard error, and exits. */
_Noreturn void dangling_run(char **program, const char *library, const char *destination,
                            const struct report_style *style);

#endif
