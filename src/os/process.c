#include "os/process.h"

#include "base/sys.h"
#include "os/layout.h"
#include "os/pages.h"
#include "os/random.h"
#include "os/sandbox.h"

#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>

enum { PATH_BYTES = 512, TEXT_BYTES = 4096 };

static _Atomic pid_t described;
static _Atomic uint32_t *wiped_in_copies;

void process_init(void)
{
    wiped_in_copies = (void *)regions[REGION_PROCESS].start;
    sys(madvise, wiped_in_copies, page_bytes, MADV_WIPEONFORK);
    process_adopt();
}

pid_t process_id(void)
{
    return load_relaxed(&described);
}

bool process_claim_new_copy(void)
{
    return unlikely(!load_relaxed(wiped_in_copies)) && !atomic_exchange(wiped_in_copies, 1);
}

void process_adopt(void)
{
    store_relaxed(&described, sys_getpid());
    store_relaxed(wiped_in_copies, 1);
    random_forget();
}

bool process_is_borrowed(void)
{
    return sys_getpid() != process_id();
}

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

static unsigned cpus_in_affinity(void)
{
    cpu_set_t set = {0};
    if (sandbox_allows_extras() && sys(sched_getaffinity, 0, sizeof set, &set) > 0)
        return (unsigned)CPU_COUNT(&set);

    char text[TEXT_BYTES];
    sys_read_file("/proc/self/status", text, sizeof text);
    const char *digit = field_after(text, "Cpus_allowed:");
    unsigned count = 0;
    for (; digit && *digit; digit++)
        count += count_bits(strtoul((char[]){*digit, '\0'}, NULL, 16));
    return count;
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

unsigned process_usable_cpus(void)
{
    enum { WHEN_UNKNOWN = 2 };
    unsigned cpus = sandbox_is_brokered() ? 0 : cpus_in_affinity();
    if (!cpus)
        return WHEN_UNKNOWN;
    static const char *const labels[] = {"\n0::", ":cpu:", ":cpu,cpuacct:"};
    for (size_t i = 0; i < COUNT(labels); i++) {
        char text[TEXT_BYTES] = "\n";
        sys_read_file("/proc/self/cgroup", text + 1, sizeof text - 1);
        cpus = cpus_in_quota(field_after(text, labels[i]), i == 0, cpus);
    }
    return cpus;
}

size_t process_address_limit(void)
{
    struct rlimit limit = {RLIM_INFINITY, RLIM_INFINITY};
    if (sandbox_allows_extras())
        sys(prlimit64, 0, RLIMIT_AS, NULL, &limit);
    return limit.rlim_cur;
}
