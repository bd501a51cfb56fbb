/* A file of the findings that are known already. Each line is KIND:PATTERN. */
#ifndef MARKUS_COMMAND_SUPPRESSIONS_H
#define MARKUS_COMMAND_SUPPRESSIONS_H

#include "format/json.h"
#include "pattern.h"
#include "record.h"

struct suppression {
    const char *kind;
    char *text; /* the pattern, as it was typed */
    size_t line;
    struct pattern pattern;
    bool used;
    char *near_miss; /* why it did not fit something that it may have been meant for, or NULL */
};

struct suppressions {
    const char *path;
    struct suppression *rules;
    size_t count;
};

/* Fails, naming the line, on a mistake. */
void suppressions_read(struct suppressions *suppressions, const char *path);

/* Whether a rule fits one of the stacks or holders. Every rule that does is marked as used. */
bool suppressions_match_bug(const struct suppressions *suppressions, struct symbols *symbols);
bool suppressions_match_held(const struct suppressions *suppressions, struct symbols *symbols,
                             const struct held_block *block);

/* These list the unused rules, of the kinds that a tool looks for. `found` says whether anything
 * was reported. */
void suppressions_write_unused(FILE *out, const struct suppressions *suppressions,
                               enum record_kind purpose, bool found);
void suppressions_json_unused(struct json *json, const struct suppressions *suppressions,
                              enum record_kind purpose, bool found);

#endif
