/* Calls that must keep clear of an audit do not wait for the whole of a concurrent one. */
#include "markus.h"
#include "victims.h"
#include <dirent.h>
#include <sys/prctl.h>

enum { LIVE = 200 * MIB, TRIES = 200 };

static struct markus_stats now(void)
{
    struct markus_stats stats;
    markus_get_stats(&stats, sizeof stats);
    return stats;
}

static void *audit(void *unused)
{
    markus_audit();
    return unused;
}

static void grow(void)
{
    if (strcmp(markus_feature("tracker"), "userfaultfd") != 0)
        skip("there is no tracker of written pages");
    keep_alive(LIVE);
    must(markus_audit() == 0);
}

/* A call that waited would never return before the audit's stop. One that does not wait may, if
 * this thread is slow to run, so there are many tries. */
static void expect_return_during_audit(void (*call)(void))
{
    for (int try = 0; try < TRIES; try++) {
        struct markus_stats before = now();
        pthread_t auditing = start(audit, NULL);
        await(now().bytes_scanned > before.bytes_scanned, sched_yield());
        call();
        struct markus_stats after = now();
        join(auditing);
        if (after.pauses == before.pauses && after.wait_max_us && after.throttled_us)
            return;
    }
    fail("the call waited for every audit");
}

static pid_t children[TRIES];
static size_t child_count;

/* The parent's candidates include the victims. */
static void audit_in_child(void)
{
    for (int i = 0; i < 3; i++)
        must(markus_audit() == 0);
    churn_divisor = 16;
    expect_no_reuse();
}

static void do_fork(void)
{
    children[child_count++] = fork_to(audit_in_child);
}

static void do_exec(void)
{
    must(execl("/nonexistent", "x", NULL) == -1);
}

static void do_prctl(void)
{
    must(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
}

static void do_unshare(void)
{
    must(unshare(0) == 0);
}

CASE_WITH(fork_meanwhile, "audit=concurrent,young=0,skip_clean=0")
{
    static word held[VICTIMS];
    grow();
    plant(held);
    free_victims();
    expect_return_during_audit(do_fork);
    while (child_count)
        reap(children[--child_count], "a child that was copied during an audit");
    check(!now().abandoned_audits, "fork ended the parent's audit");
}

CASE_WITH(exec_meanwhile, "audit=concurrent,young=0,skip_clean=0")
{
    grow();
    expect_return_during_audit(do_exec);
    check(!now().abandoned_audits, "a failed exec ended the audit");
}

CASE_WITH(prctl_meanwhile, "audit=concurrent,young=0,skip_clean=0")
{
    grow();
    expect_return_during_audit(do_prctl);
    check(!now().abandoned_audits, "prctl ended the audit");

    DIR *tasks = opendir("/proc/self/task");
    size_t ours = 0;
    for (struct dirent *task; (task = readdir(tasks));) {
        char path[300], text[4096];
        snprintf(path, sizeof path, "/proc/self/task/%s/status", task->d_name);
        if (strstr(read_text(path, text, sizeof text), "markus-") && ++ours)
            check(strstr(text, "NoNewPrivs:\t1"), "one of our threads has kept its rights");
    }
    check(ours, "our threads have ended");
}

CASE_WITH(unshare_meanwhile, "audit=concurrent,young=0,skip_clean=0")
{
    grow();
    expect_return_during_audit(do_unshare);
}

static void *keep_calling(void *call)
{
    for (;; nap(1))
        ((void (*)(void))call)();
    return NULL;
}

CASE_WITH(memory_comes_back_beside_endless_unshare, "audit=concurrent")
{
    grow();
    start(keep_calling, (void *)do_unshare);
    churn_bounded();
}

CASE_WITH(memory_comes_back_beside_endless_exec, "audit=concurrent")
{
    grow();
    start(keep_calling, (void *)do_exec);
    churn_bounded();
}
