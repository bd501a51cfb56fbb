#include "os/limits.h"

#include "base/sys.h"
#include "os/cgroup.h"
#include "os/process.h"
#include "os/sandbox.h"

#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>

enum { TEXT_BYTES = 4096, WHEN_UNKNOWN = 2 };

static _Atomic unsigned affinity, quota; /* 0 until they have been read */

static unsigned cpus_in_affinity(bool may_open)
{
    cpu_set_t set = {0};
    if (sys_extra(EXTRA_AFFINITY, sched_getaffinity, process_id(), sizeof set, &set) > 0)
        return (unsigned)CPU_COUNT(&set);
    if (!may_open)
        return affinity;

    char text[TEXT_BYTES];
    sys_read_file("/proc/self/status", text, sizeof text);
    const char *label = strstr(text, "Cpus_allowed:");
    unsigned count = 0;
    for (const char *digit = label ? strchr(label, ':') : ""; *digit && *digit != '\n'; digit++)
        count += count_bits(strtoul((char[]){*digit, '\0'}, NULL, 16));
    return count ? count : WHEN_UNKNOWN;
}

static void heed_quota(struct cgroup group, void *context)
{
    unsigned *cpus = context;
    size_t period = group.unified ? 0 : cgroup_number(group, "cpu.cfs_period_us", NULL);
    size_t time = group.unified ? cgroup_number(group, "cpu.max", &period)
                                : cgroup_number(group, "cpu.cfs_quota_us", NULL);
    if (time && period)
        *cpus = (unsigned)clamp_size(time / period, 1, *cpus);
}

void limits_count_processors(bool may_open)
{
    if (may_open && quota)
        return;
    bool brokered = sandbox_is_brokered();
    affinity = brokered ? WHEN_UNKNOWN : cpus_in_affinity(may_open);
    if (!may_open)
        return;
    unsigned cpus = CPU_SETSIZE;
    if (!brokered)
        cgroups_each("cpu", heed_quota, &cpus);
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
