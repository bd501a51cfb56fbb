/* Reads the record that a process publishes (format/bulletin.h). The process is not stopped, and is
 * not trusted: every length is bounded. */
#ifndef MARKUS_COMMAND_BULLETIN_H
#define MARKUS_COMMAND_BULLETIN_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "format/bulletin.h"
#include "format/json.h"
#include "process.h"

struct named_number {
    char *name;
    uint64_t value;
};

struct named_text {
    char *name, *value;
    bool is_default; /* of an option */
};

struct bulletin {
    uint64_t elapsed_ns;
    struct named_number *statistics;
    struct named_text *options, *texts;
    size_t statistic_count, option_count, text_count;
};

/* Returns 0, or an errno value: EACCES or EPERM without the right to read the process's memory,
 * ESRCH if it has ended, ENODATA if it has no record, and EPROTO for a record of another version.
 * `bulletin` is then empty. */
int bulletin_read(const struct inspection *inspection, struct bulletin *bulletin);
void bulletin_free(struct bulletin *bulletin);

/* 0, or NULL, if the process's library does not have it. */
uint64_t bulletin_statistic(const struct bulletin *bulletin, const char *name);
const char *bulletin_text(const struct bulletin *bulletin, const char *name);

/* What people call a text. */
const char *bulletin_label(const char *name);

/* A new string such as "hardened, pools", which is empty if no flag is raised. */
char *bulletin_flags_in_words(uint64_t flags);

/* Writes each flag as a key of its own, and the texts as the object "facts". */
void bulletin_write_json(struct json *json, uint64_t flags, const struct bulletin *bulletin);

#endif
