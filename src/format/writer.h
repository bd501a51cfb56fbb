/* Builds text in a buffer of fixed size, without allocating. What does not fit is left out. */
#ifndef MARKUS_FORMAT_WRITER_H
#define MARKUS_FORMAT_WRITER_H

#include <stdio.h>

struct writer {
    char *text;
    size_t size, used;
    FILE *stream; /* if set, it takes the text instead; not for the library, as it may allocate */
};

#define WRITER_TO(file) (&(struct writer){.stream = (file)})

__attribute__((format(printf, 2, 3))) void writer_put(struct writer *out, const char *format, ...);

/* With control characters as '?', so that a name cannot forge a line. */
void writer_put_plain(struct writer *out, const char *text);

#endif
