/* The library's own threads start only when needed, and stay out of the program's way. */
#include "lists.h"
#include "victims.h"
#include <dirent.h>
#include <grp.h>
#include <sys/mount.h>

enum { MOST_THREADS = 64, LIVE = 256 * MIB };

static pid_t others[MOST_THREADS];

/* Lists every thread but the caller, without allocating: that could wake the allocator. */
static size_t find_others(void)
{
    char entries[4096] __attribute__((aligned(8)));
    size_t count = 0;
    int folder = open("/proc/self/task", O_RDONLY | O_DIRECTORY);
    ssize_t size = getdents64(folder, entries, sizeof entries);
    must(size > 0 && close(folder) == 0);
    for (char *at = entries; at < entries + size; at += ((struct dirent64 *)at)->d_reclen) {
        pid_t id = (pid_t)strtol(((struct dirent64 *)at)->d_name, NULL, 10);
        if (id > 0 && id != gettid() && count < MOST_THREADS)
            others[count++] = id;
    }
    return count;
}

/* The rest of a line of a thread's status, or "" if the thread has ended. */
static const char *status_of(pid_t id, const char *field)
{
    static char text[4096];
    char path[64];
    snprintf(path, sizeof path, "/proc/self/task/%d/status", id);
    const char *found = strstr(read_text(path, text, sizeof text), field);
    return found ? found + strlen(field) : "";
}

static void grow_until_markers_run(void)
{
    keep_alive(LIVE);
    await(find_others() > 0, churn(64 * MIB));
    churn(LIVE);
}

/* The budget is generous, so that a busy machine cannot make the heap look large. */
CASE_WITH(absent_for_a_small_heap, "pause_ms=100")
{
    keep_alive(MIB);
    for (int i = 0; i < 20; i++) {
        churn(16 * MIB);
        check(find_others() == 0, "a program with a small heap gained a thread");
    }
}

CASE(named)
{
    grow_until_markers_run();
    for (size_t i = find_others(); i--;) {
        const char *name = status_of(others[i], "Name:\t");
        check(!strncmp(name, "markus-", 7), "a thread is named %.15s", name);
    }
}

/* A thread that left one of these unblocked would take it, and by default die of it. */
CASE(take_no_signals)
{
    static const int numbers[] = {SIGHUP,  SIGINT,  SIGQUIT, SIGUSR1, SIGUSR2, SIGPIPE,
                                  SIGALRM, SIGTERM, SIGCHLD, SIGPROF, SIGPWR,  SIGXCPU,
                                  SIGIO,   SIGURG,  34,      35,      36,      64};
    sigset_t all;
    grow_until_markers_run();
    sigfillset(&all);
    must(sigprocmask(SIG_SETMASK, &all, NULL) == 0);
    for (size_t i = 0; i < COUNT(numbers); i++)
        must(kill(getpid(), numbers[i]) == 0);
    churn(LIVE);
    must(sigpending(&all) == 0);
    for (size_t i = 0; i < COUNT(numbers); i++)
        check(sigismember(&all, numbers[i]), "signal %d went to another thread", numbers[i]);
}

CASE_WITH(respect_affinity, "markers=0")
{
    cpu_set_t one, found;
    CPU_ZERO(&one);
    CPU_SET(sched_getcpu(), &one);
    must(sched_setaffinity(0, sizeof one, &one) == 0);
    keep_alive(LIVE);
    churn_bounded();
    size_t count = find_others();
    check(count <= 1, "%zu threads were started for one processor", count);
    while (count--) {
        must(sched_getaffinity(others[count], sizeof found, &found) == 0);
        check(CPU_EQUAL(&one, &found), "a thread may run on other processors");
    }
}

CASE(keep_no_privileges)
{
    grow_until_markers_run();
    need(setgroups(0, NULL) == 0 && setgid(65534) == 0 && setuid(65534) == 0);
    churn_bounded();
    for (size_t i = find_others(); i--;) {
        check(!strncmp(status_of(others[i], "Uid:"), "\t65534\t65534\t65534", 18),
              "a thread kept its user id");
    }
}

static void enter_user_namespace(void)
{
    need(unshare(CLONE_NEWUSER) == 0);
}

CASE(allow_unshare)
{
    reap(fork_to(enter_user_namespace), "the trial");
    grow_until_markers_run();
    must(unshare(CLONE_NEWUSER) == 0);
    churn_bounded();
    await(find_others() > 0, churn(64 * MIB));
}

/* No thread can be started after this call. */
CASE(allow_new_pid_namespace)
{
    static word globals[VICTIMS];
    reap(fork_to(enter_user_namespace), "the trial");
    grow_until_markers_run();
    must(unshare(CLONE_NEWUSER | CLONE_NEWPID) == 0);
    churn_bounded();
    expect_held_in(globals);
}

static void stop_in_namespaces(void)
{
    need(unshare(CLONE_NEWUSER | CLONE_NEWNS) == 0);
    raise(SIGSTOP);
}

static int open_namespace(pid_t owner, const char *kind)
{
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/ns/%s", owner, kind);
    return open(path, O_RDONLY);
}

CASE(allow_setns)
{
    int status;
    pid_t owner = fork_to(stop_in_namespaces);
    must(waitpid(owner, &status, WUNTRACED) == owner);
    need(WIFSTOPPED(status));
    int user = open_namespace(owner, "user"), mounts = open_namespace(owner, "mnt");
    must(kill(owner, SIGCONT) == 0);
    reap(owner, "the owner of the namespaces");

    grow_until_markers_run();
    must(setns(user, CLONE_NEWUSER) == 0);
    churn(LIVE);
    must(setns(mounts, CLONE_NEWNS) == 0);
    churn_bounded();
}

/* glibc still lists the parent's threads in the child, and walks that list to change an id. */
CASE(start_again_after_a_raw_fork)
{
    grow_until_markers_run();
    pid_t child = _Fork();
    if (child == 0) {
        await(find_others() > 0, churn(64 * MIB));
        churn(LIVE);
        alarm(PATIENCE_S);
        must(setgid(getgid()) == 0);
        _exit(0);
    }
    reap(child, "the child");
}

static void *do_nothing(void *unused)
{
    return unused;
}

/* The next id is a setting of the namespace, which holds nothing but this process. */
static void reuse_ids_of_ended_threads(void)
{
    need(getpid() == 1 && mount("proc", "/proc", "proc", 0, NULL) == 0);
    for (int i = 0; i < 8; i++)
        join(start(do_nothing, NULL));
    await(find_others() == 0, nap(1));
    int last_id = open("/proc/sys/kernel/ns_last_pid", O_WRONLY);
    need(last_id >= 0 && write(last_id, "1", 1) == 1);
    expect_full_service();
}

CASE_WITH(take_the_ids_of_ended_threads, "audit=parallel")
{
    need(unshare(CLONE_NEWUSER | CLONE_NEWPID | CLONE_NEWNS) == 0);
    reap(fork_to(reuse_ids_of_ended_threads), "the first process of the namespace");
}

static void *churn_and_end(void *unused)
{
    churn(LIVE);
    return unused;
}

/* The test's time limit is what catches a process that lingers. */
CASE(end_with_the_main_thread)
{
    grow_until_markers_run();
    pthread_exit(NULL);
}

CASE(end_with_the_last_thread)
{
    grow_until_markers_run();
    start(churn_and_end, NULL);
    pthread_exit(NULL);
}

static unsigned long count_wakeups(void)
{
    unsigned long total = 0;
    for (size_t i = find_others(); i--;) {
        total += strtoul(status_of(others[i], "\nvoluntary_ctxt_switches:"), NULL, 10);
        total += strtoul(status_of(others[i], "nonvoluntary_ctxt_switches:"), NULL, 10);
    }
    return total;
}

static double cpu_of_others(void)
{
    return seconds(CLOCK_PROCESS_CPUTIME_ID) - seconds(CLOCK_THREAD_CPUTIME_ID);
}

static bool sleep_undisturbed(void)
{
    unsigned long wakeups = count_wakeups();
    double cpu = cpu_of_others();
    nap(2000);
    return count_wakeups() == wakeups && cpu_of_others() - cpu < 0.001;
}

CASE(sleep_while_the_program_is_idle)
{
    grow_until_markers_run();
    await(sleep_undisturbed(), (void)0);
}

/* Too little is freed to trigger an audit, and the program never calls the allocator again. */
CASE(return_memory_of_an_idle_program)
{
    keep_alive(2 * (size_t)LIVE);
    size_t live = status_bytes("VmRSS:");
    await(find_others() > 0, churn(64 * MIB));
    free_list(build_list(120, 100 * MIB));
    await(status_bytes("VmRSS:") < live + 32 * MIB, nap(50));
}

static void *free_fast(void *unused)
{
    for (int i = 0; i < 40000; i++)
        free(filled(20000, 1));
    return unused;
}

/* Four threads free 3 GB, far faster than the heap can be scanned. */
CASE_WITH(slow_a_program_that_outruns_them, "young=0")
{
    pthread_t threads[4];
    keep_alive(LIVE);
    size_t before = peak_rss();
    for (size_t i = 0; i < COUNT(threads); i++)
        threads[i] = start(free_fast, NULL);
    for (size_t i = 0; i < COUNT(threads); i++)
        join(threads[i]);
    size_t growth = peak_rss() - before;
    check(growth < LIVE, "the quarantine grew to %zu MiB", growth / MIB);
}

static void *sleep_quietly(void *unused)
{
    free(filled(100, 1));
    sleep_forever();
    return unused;
}

CASE(stop_two_hundred_threads)
{
    for (int i = 0; i < 200; i++)
        start(sleep_quietly, NULL);
    keep_alive(LIVE);
    expect_full_service();
}
