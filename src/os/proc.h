/* Opening files of /proc that a security module may refuse, and log each time. */
#ifndef MARKUS_OS_PROC_H
#define MARKUS_OS_PROC_H

#include "base/base.h"

/* Of one file. Zero to begin with. */
struct refusals {
    unsigned in_a_row, tries_to_skip;
};

/* A descriptor for reading, or -errno. A file that keeps being refused is tried ever more seldom.
 * Locks: whatever guards `refusals`. */
int proc_open(const char *path, struct refusals *refusals);

#endif
