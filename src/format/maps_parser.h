/* Reads the text of /proc/PID/maps or smaps, in pieces of any size and in constant memory. */
#ifndef MARKUS_FORMAT_MAPS_PARSER_H
#define MARKUS_FORMAT_MAPS_PARSER_H

#include <limits.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { MAPS_LINE_BYTES = 128 + PATH_MAX }; /* a longer line loses the end of its path */

struct mapping {
    uintptr_t start, end;
    uintptr_t offset; /* in the file */
    const char *path; /* NULL unless it begins with a slash; valid during the call only */
    bool readable, writable, executable, shared;
    bool anonymous;   /* backed by no file */
    bool special;     /* the kernel's own, such as [vvar] */
    bool counted;     /* by smaps */
    bool copied;      /* if so, whether fork is sure to give a child its contents */
    size_t own_bytes; /* if so, those in pages of its own */
};

struct maps_parser {
    void (*found)(const struct mapping *, void *context);
    void *context;
    size_t mappings;

    /* Private, and zero to begin with. */
    struct mapping pending;
    unsigned fields_seen;
    bool malformed;
    size_t length;
    char line[MAPS_LINE_BYTES], pending_path[MAPS_LINE_BYTES];
};

void maps_parser_feed(struct maps_parser *parser, const char *text, size_t length);

/* Returns whether the text was well-formed and complete. */
bool maps_parser_finish(struct maps_parser *parser);

#endif
