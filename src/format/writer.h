/* Builds text in a buffer of fixed size, without allocating. */
#ifndef MARKUS_FORMAT_WRITER_H
#define MARKUS_FORMAT_WRITER_H

#include <stdbool.h>
#include <stddef.h>

struct writer {
    char *text;
    size_t size, used;
    bool full; /* something was left out */
};

__attribute__((format(printf, 2, 3))) void writer_put(struct writer *out, const char *format, ...);

/* With control characters as '?', so that a name cannot forge a line. */
void writer_put_plain(struct writer *out, const char *text);

/* As a JSON string, in which bytes that are not UTF-8 become U+FFFD. NULL becomes null. */
void writer_put_json(struct writer *out, const char *text);

#endif
