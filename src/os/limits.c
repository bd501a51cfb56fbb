#include "os/limits.h"

#include "base/sys.h"
#include "os/process.h"
#include "os/sandbox.h"

#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>

enum { PATH_BYTES = 512, TEXT_BYTES = 4096, WHEN_UNKNOWN = 2 };

static _Atomic unsigned affinity, quota; /* 0 until they have been read */

/* The rest of the line that starts with or contains `label`, cut off in place. */
static char *field_after(char *text, const char *label)
{
    char *found = strstr(text, label);
    if (!found)
        return NULL;
    found += strlen(label);
    found[strcspn(found, "\n")] = '\0';
    return found;
}

static unsigned cpus_in_affinity(bool may_open)
{
    cpu_set_t set = {0};
    if (sys_extra(EXTRA_AFFINITY, sched_getaffinity, process_id(), sizeof set, &set) > 0)
        return (unsigned)CPU_COUNT(&set);
    if (!may_open)
        return affinity;

    char text[TEXT_BYTES];
    sys_read_file("/proc/self/status", text, sizeof text);
    const char *digit = field_after(text, "Cpus_allowed:");
    unsigned count = 0;
    for (; digit && *digit; digit++)
        count += count_bits(strtoul((char[]){*digit, '\0'}, NULL, 16));
    return count ? count : WHEN_UNKNOWN;
}

/* Reads up to two numbers from a file of a cgroup. "max" and "-1" give 0. */
static long read_limit(const char *mount, const char *group, const char *file, long *second)
{
    char path[PATH_BYTES], text[64], *rest;
    snprintf(path, sizeof path, "/sys/fs/cgroup%s%s/%s", mount, group, file);
    sys_read_file(path, text, sizeof text);
    long first = strtol(text, &rest, 10);
    if (second)
        *second = strtol(rest, NULL, 10);
    return first > 0 ? first : 0;
}

/* A quota on any ancestor binds too. */
static unsigned cpus_in_quota(char *group, bool unified, unsigned cpus)
{
    for (char *cut = group ? strchr(group, '\0') : NULL; cut; cut = strrchr(group, '/')) {
        *cut = '\0';
        long period = unified ? 0 : read_limit("/cpu", group, "cpu.cfs_period_us", NULL);
        long quota = unified ? read_limit("", group, "cpu.max", &period)
                             : read_limit("/cpu", group, "cpu.cfs_quota_us", NULL);
        if (quota && period > 0)
            cpus = (unsigned)clamp_size((size_t)(quota / period), 1, cpus);
    }
    return cpus;
}

void limits_count_processors(bool may_open)
{
    if (may_open && quota)
        return;
    bool brokered = sandbox_is_brokered();
    affinity = brokered ? WHEN_UNKNOWN : cpus_in_affinity(may_open);
    if (!may_open)
        return;
    static const char *const labels[] = {"\n0::", ":cpu:", ":cpu,cpuacct:"};
    unsigned cpus = CPU_SETSIZE;
    for (size_t i = 0; !brokered && i < COUNT(labels); i++) {
        char text[TEXT_BYTES] = "\n";
        sys_read_file("/proc/self/cgroup", text + 1, sizeof text - 1);
        cpus = cpus_in_quota(field_after(text, labels[i]), i == 0, cpus);
    }
    quota = cpus;
}

unsigned limits_processors(void)
{
    unsigned most = quota;
    return (unsigned)min_size(affinity, most ? most : CPU_SETSIZE);
}

void limits_forget(void)
{
    quota = 0;
}

size_t limits_address_bytes(void)
{
    struct rlimit all = {RLIM_INFINITY, RLIM_INFINITY}, data = all;
    if (sandbox_enter(EXTRA_LIMITS)) {
        sys(prlimit64, 0, RLIMIT_AS, NULL, &all);
        sys(prlimit64, 0, RLIMIT_DATA, NULL, &data);
        sandbox_leave();
    }
    return min_size(all.rlim_cur, data.rlim_cur);
}
