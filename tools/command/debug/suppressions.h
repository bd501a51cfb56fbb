/* A file of the findings that are known already. Each line is KIND:PATTERN. */
#ifndef MARKUS_COMMAND_SUPPRESSIONS_H
#define MARKUS_COMMAND_SUPPRESSIONS_H

#include "common/json.h"
#include "pattern.h"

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

/* Whether a rule for that kind fits a name, which may be NULL; or any of the frames, which have
 * been resolved. Every rule that does is marked as used. */
bool suppressions_match(const struct suppressions *suppressions, const char *kind, const char *name,
                        enum fit fit);
bool suppressions_match_frames(const struct suppressions *suppressions, const char *kind,
                               const struct symbols *symbols, const uint64_t *frames, size_t most,
                               enum fit fit);

/* These list the unused rules, of the kinds that a tool looks for. `found` says whether anything
 * was reported. */
enum purpose { FOR_BUGS, FOR_DANGLING };
void suppressions_write_unused(FILE *out, const struct suppressions *suppressions,
                               enum purpose purpose, bool found);
void suppressions_json_unused(struct json *json, const struct suppressions *suppressions,
                              enum purpose purpose, bool found);

#endif
