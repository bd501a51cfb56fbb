/* Whether a preload will reach the program that a launcher or a service starts. */
#ifndef MARKUS_COMMAND_REACH_H
#define MARKUS_COMMAND_REACH_H

#include "common/program.h"

struct start {
    char **command; /* ends with NULL */
    struct caller caller;
    bool is_system; /* a service of the system, which the user's configuration does not concern */
    const char *library, *options;
    const char *profile; /* the AppArmor profile that it is given, or NULL */
};

/* What keeps the library out, and the way out; or NULL. */
const char *reach_obstacle(const struct start *start);

#endif
