/* Finds the processes of something that is enabled, and looks whether they are protected. */
#ifndef MARKUS_COMMAND_RUNNING_H
#define MARKUS_COMMAND_RUNNING_H

#include "inspect/process.h"
#include "target.h"

struct running {
    size_t count;
    size_t closed_count; /* of those, how many this user cannot inspect */
    bool is_partial;     /* there may be unprotected ones that are not listed */
    struct process *unprotected;
    size_t unprotected_count;
};

/* Finds none in an image. */
struct running running_survey(const struct target *target);

#endif
