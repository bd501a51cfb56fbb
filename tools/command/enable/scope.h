/* Whose targets a command is about: the user's, the system's, or both. */
#ifndef MARKUS_COMMAND_SCOPE_H
#define MARKUS_COMMAND_SCOPE_H

#include "target.h"

struct scope {
    bool user, system; /* as asked for; neither means both */
};

#define SCOPE_FLAGS_HELP                                          \
    "  --user       only your own launchers, units and session\n" \
    "  --system     only the system's units\n"                    \
    "  --root=DIR   the units of the system in DIR, such as an image\n"

/* Like flags_take. */
bool scope_take_flag(char ***arguments, struct scope *scope);

/* What could be protected. `typed` may name an instance of a unit's template. */
struct targets scope_targets(struct scope scope, const char *typed);

/* What is protected. */
struct places scope_places(struct scope scope);

#endif
