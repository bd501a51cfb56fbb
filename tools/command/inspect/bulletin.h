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

struct entry {
    char *name, *text;
    uint64_t number;
    bool is_default; /* of an option */
};

struct entries {
    struct entry *each;
    size_t count;
};

#define for_each_entry(one, entries) \
    for (struct entry *one = (entries)->each; one != (entries)->each + (entries)->count; one++)

struct bulletin {
    uint64_t elapsed_ns;
    struct entries statistics, options, texts;
};

/* Returns 0, or an errno value: EACCES or EPERM without the right to read the process's memory,
 * ESRCH if it has ended, ENODATA if it has no record, and EPROTO for a record of another version.
 * `bulletin` is then empty. */
int bulletin_read(const struct inspection *inspection, struct bulletin *bulletin);
void bulletin_free(struct bulletin *bulletin);

/* 0, or NULL, if the process's library does not have it. */
uint64_t bulletin_statistic(const struct bulletin *bulletin, const char *name);
struct entry *entries_find(const struct entries *entries, const char *name);

void entries_write_json(struct json *json, const char *key, const struct entries *entries);

/* A new string such as "hardened, pools", which is empty if no flag is raised. */
char *bulletin_flags_in_words(uint64_t flags);

/* Writes each flag as a key of its own, and the texts as the object "facts". */
void bulletin_write_json(struct json *json, uint64_t flags, const struct bulletin *bulletin);

#endif
