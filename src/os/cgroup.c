#include "os/cgroup.h"

#include "base/sys.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { PATH_BYTES = 1024, TEXT_BYTES = 4096 };

static bool lists(char *controllers, const char *wanted)
{
    for (const char *name; (name = strsep(&controllers, ","));)
        if (!strcmp(name, wanted))
            return true;
    return false;
}

void cgroups_each(const char *controller, void (*visit)(struct cgroup group, void *context),
                  void *context)
{
    char text[TEXT_BYTES], *rest = text;
    sys_read_file("/proc/self/cgroup", text, sizeof text);
    for (char *path; (path = strsep(&rest, "\n"));) {
        strsep(&path, ":");
        char *controllers = strsep(&path, ":");
        bool unified = path && !*controllers;
        if (!path || !(unified || lists(controllers, controller)))
            continue;
        for (char *cut = strchr(path, '\0') - !strcmp(path, "/"); cut; cut = strrchr(path, '/')) {
            *cut = '\0';
            visit((struct cgroup){unified ? "" : controller, path, unified}, context);
        }
    }
}

void cgroup_read(struct cgroup group, const char *file, char *text, size_t size)
{
    char path[PATH_BYTES];
    snprintf(path, sizeof path, "/sys/fs/cgroup/%s%s/%s", group.mount, group.path, file);
    sys_read_file(path, text, size);
}

size_t cgroup_number(struct cgroup group, const char *file, size_t *second)
{
    char text[64], *rest;
    cgroup_read(group, file, text, sizeof text);
    long first = strtol(text, &rest, 10);
    if (second)
        *second = strtoul(rest, NULL, 10);
    return first > 0 ? (size_t)first : 0;
}
