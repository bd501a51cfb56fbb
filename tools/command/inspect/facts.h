/* Reads the record that a process publishes (format/facts.h). The process is not stopped, and is
 * not trusted: every length is bounded. */
#ifndef MARKUS_COMMAND_FACTS_H
#define MARKUS_COMMAND_FACTS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "format/facts.h"
#include "json.h"
#include "process.h"

struct named_number {
    char *name;
    uint64_t value;
};

struct named_text {
    char *name, *value;
    bool is_default; /* of an option */
};

struct facts {
    uint64_t elapsed_ns;
    struct named_number *statistics;
    struct named_text *options, *texts;
    size_t statistic_count, option_count, text_count;
};

/* Returns 0, or an errno value: EACCES or EPERM without the right to read the process's memory,
 * ESRCH if it has ended, ENODATA if it has no record, and EPROTO for a record of another version.
 * `facts` is then empty. */
int facts_read(const struct inspection *inspection, struct facts *facts);
void facts_free(struct facts *facts);

/* 0, or NULL, if the process's library does not have it. */
uint64_t facts_statistic(const struct facts *facts, const char *name);
const char *facts_text(const struct facts *facts, const char *name);

/* What people call a text. */
const char *facts_label(const char *name);

/* A new string such as "hardened, pools", which is empty if no flag is raised. */
char *facts_flags_in_words(uint64_t flags);

/* Writes each flag as a key of its own, and the texts as the object "facts". */
void facts_write_json(struct json *json, uint64_t flags, const struct facts *facts);

#endif
