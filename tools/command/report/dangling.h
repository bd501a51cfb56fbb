/* The report of dangling pointers. */
#ifndef MARKUS_COMMAND_DANGLING_H
#define MARKUS_COMMAND_DANGLING_H

#include "style.h"

struct listing {
    struct record *records;
    size_t count;
    bool is_wanted; /* a file was given, however bad */
};

/* Keeps the records in `text`, which is from record_load. Returns whether they were sound. */
bool dangling_add(struct listing *listing, const char *path, char *text);

/* Reports on the records, and frees them. Returns the number of groups. */
size_t dangling_write(FILE *out, struct listing *listing, const struct report_style *style);

/* Runs a program, reports to `destination` or else standard error, and exits. */
_Noreturn void dangling_run(char **program, const char *library, const char *destination,
                            const struct report_style *style);

#endif
