/* What fits in the machine's limits under glibc, with a tenth to spare, fits here. The kernel's
 * files are made up, in a mount namespace, so each case holds itself to the limit. */
#include "table.h"

#include <sched.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/stat.h>

static void write_file(const char *path, const char *text)
{
    int file = open(path, O_WRONLY | O_CREAT, 0644);
    must(file >= 0 && dprintf(file, "%s\n", text) > 0 && close(file) == 0);
}

static void cover(const char *folder)
{
    need(!unshare(CLONE_NEWNS) && !mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL));
    need(!mount("none", folder, "tmpfs", 0, NULL));
}

static void expect_fit_in_cgroup(const char *membership, const char *limit_file)
{
    cover("/sys/fs/cgroup");
    const char *folders[] = {"memory", "memory/outer", "memory/outer/inner", "outer",
                             "outer/inner"};
    must(chdir("/sys/fs/cgroup") == 0);
    for (size_t i = 0; i < COUNT(folders); i++)
        must(mkdir(folders[i], 0755) == 0);
    write_file("outer/inner/memory.max", "max");
    write_file(limit_file, "117440512");
    write_file("membership", membership);
    need(!mount("membership", "/proc/self/cgroup", NULL, MS_BIND, NULL));

    static void *recent[4096];
    keep_alive(96 * MIB);
    for (unsigned i = 0; i < 100000; i++) {
        void **place = &recent[i * 2654435761U >> 20];
        free(*place);
        *place = filled(100 + i % 900, 1);
        free(filled(1000, 1));
    }
    check(peak_rss() < 112 * MIB, "the peak was %zu MiB", peak_rss() / MIB);
}

CASE(cgroup_max)
{
    expect_fit_in_cgroup("0::/outer/inner", "outer/inner/memory.max");
}

CASE(cgroup_high_of_an_ancestor)
{
    expect_fit_in_cgroup("0::/outer/inner", "outer/memory.high");
}

CASE(cgroup_version_1)
{
    expect_fit_in_cgroup("5:cpu:/\n4:blkio,memory:/outer/inner\n0::/",
                         "memory/outer/memory.limit_in_bytes");
}

/* Every private, writable mapping is then charged. */
CASE(strict_overcommit)
{
    cover("/proc/sys/vm");
    write_file("/proc/sys/vm/overcommit_memory", "2");
    keep_alive(64 * MIB);
    for (int round = 0; round < 64; round++) {
        for (int i = 0; i < 256; i++) {
            free(filled(64 * KIB, 1));
            free(opaque(malloc(300 * KIB)));
        }
        check(status_bytes("VmData:") < 128 * MIB, "%zu MiB are charged",
              status_bytes("VmData:") / MIB);
    }
}

static void lock_all_without_privilege(void)
{
    enum { NOBODY = 65534 };
    need(!setrlimit(RLIMIT_MEMLOCK, &(struct rlimit){8 * MIB, 8 * MIB}));
    must(geteuid() || (!setuid(NOBODY) && !prctl(PR_SET_DUMPABLE, 1)));
    must(mlockall(MCL_CURRENT | MCL_FUTURE) == 0);
}

static void work_with_little(void)
{
    churn(32 * MIB);
    for (int turn = 0; turn < 500; turn++)
        free(filled(turn % 8 ? 256 * KIB : MIB, 1));
}

CASE(locked_from_the_start)
{
    lock_all_without_privilege();
    work_with_little();
}

CASE(locked_after_work)
{
    work_with_little();
    lock_all_without_privilege();
    work_with_little();
}
