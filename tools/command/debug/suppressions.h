/* A file of the findings that are known already. Each line is KIND:PATTERN. */
#ifndef MARKUS_COMMAND_SUPPRESSIONS_H
#define MARKUS_COMMAND_SUPPRESSIONS_H

#include "symbols.h"

struct suppressions {
    struct suppression {
        char *kind, *pattern;
    } * rules;
    size_t count;
};

/* Fails, naming the line, on a mistake. */
void suppressions_read(struct suppressions *suppressions, const char *path);

/* Whether a rule for that kind matches a name, which may be NULL; or a function, a file or a module
 * of any of the frames, which have been resolved. */
bool suppressions_match(const struct suppressions *suppressions, const char *kind,
                        const char *name);
bool suppressions_match_frames(const struct suppressions *suppressions, const char *kind,
                               const struct symbols *symbols, const uint64_t *frames, size_t most);

#endif
