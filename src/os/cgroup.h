/* The control groups that bind this process. These open files. */
#ifndef MARKUS_OS_CGROUP_H
#define MARKUS_OS_CGROUP_H

#include "base/base.h"

struct cgroup {
    const char *mount, *path;
    bool unified; /* version 2 */
};

/* Visits the process's group and each ancestor, in version 2 and in version 1's `controller`. */
void cgroups_each(const char *controller, void (*visit)(struct cgroup group, void *context),
                  void *context);

/* Leaves `text` empty if there is no such file. */
void cgroup_read(struct cgroup group, const char *file, char *text, size_t size);

/* The first number in a file, and perhaps the second. "max", "-1" and no file give 0. */
size_t cgroup_number(struct cgroup group, const char *file, size_t *second);

#endif
