/* Memory stays bounded, and the others keep running, when a thread cannot be stopped or listed. */
#include "stops.h"
#include <linux/landlock.h>
#include <spawn.h>
#include <sys/stat.h>

static atomic_int worker_id;
static atomic_bool done;

static void never_called(union sigval unused)
{
    (void)unused;
}

/* glibc starts a thread for such a timer, which never shows itself. */
static void churn_beside_unannounced_thread(void)
{
    struct sigevent event = {.sigev_notify = SIGEV_THREAD, .sigev_notify_function = never_called};
    timer_t timer;
    must(timer_create(CLOCK_MONOTONIC, &event, &timer) == 0);
    churn_bounded();
    must(markus_audit() == 0);
}

CASE(landlock_hides_the_list)
{
    struct landlock_ruleset_attr denied = {LANDLOCK_ACCESS_FS_READ_FILE |
                                           LANDLOCK_ACCESS_FS_READ_DIR};
    long rules = syscall(SYS_landlock_create_ruleset, &denied, sizeof denied, 0);
    need(rules >= 0 && prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
    must(syscall(SYS_landlock_restrict_self, rules, 0) == 0);
    churn_beside_unannounced_thread();
}

CASE(old_proc_has_other_numbers)
{
    need(unshare(CLONE_NEWPID) == 0 || unshare(CLONE_NEWUSER | CLONE_NEWPID) == 0);
    reap(fork_to(churn_beside_unannounced_thread), "the child");
}

CASE(no_descriptor_for_the_list)
{
    must(setrlimit(RLIMIT_NOFILE, &(struct rlimit){0, 0}) == 0);
    churn_beside_unannounced_thread();
}

static void *spin(void *unused)
{
    while (!done)
        continue;
    return unused;
}

static void *sleep_until_done(void *unused)
{
    while (!done)
        check(usleep(20000) == 0, "a sleep was cut short");
    return unused;
}

CASE(no_signal_can_be_queued)
{
    pthread_t threads[] = {start(spin, NULL), start(spin, NULL), start(sleep_until_done, NULL)};
    must(setrlimit(RLIMIT_SIGPENDING, &(struct rlimit){0, 0}) == 0);
    churn_divisor *= 4;
    churn_bounded();
    done = true;
    for (size_t i = 0; i < COUNT(threads); i++)
        join(threads[i]);
}

static void *spawn_from_fifo(void *fifo)
{
    pid_t child;
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, fifo, O_RDONLY, 0);
    worker_id = gettid();
    must(!(errno =
               posix_spawn(&child, "/bin/true", &actions, NULL, (char *[]){"true", NULL}, NULL)));
    reap(child, "true");
    return NULL;
}

/* No signal reaches a thread that waits for its child to exec, as none does on a slow disk. */
CASE(in_uninterruptible_sleep)
{
    must(mkfifo("fifo", 0600) == 0);
    pthread_t thread = start(spawn_from_fifo, "fifo");
    await(worker_id, nap(1));
    nap(100);
    churn_bounded();
    must(markus_audit() == 0);
    churn_bounded();
    check(!stats().abandoned_audits, "audits waited for it, and gave up");
    close(open("fifo", O_WRONLY));
    join(thread);
    unlink("fifo");
}

static void *sleep_deaf(void *unused)
{
    INLINE(rt_sigprocmask, SIG_SETMASK, &(uint64_t){UINT64_MAX}, NULL, sizeof(uint64_t));
    worker_id = gettid();
    INLINE(futex, &(int){0}, FUTEX_WAIT_PRIVATE);
    return unused;
}

CASE(asleep_with_our_signal_blocked)
{
    start(sleep_deaf, NULL);
    await_sleep(&worker_id);
    must(markus_audit() == 0);
    churn_bounded();
}

static void *rest(void *unused)
{
    for (;;)
        pause();
    return unused;
}

CASE(among_many_under_a_tracer)
{
    enum { THREADS = 300 };
    if (!case_argument) {
        execlp("strace", "strace", "-f", "-o", "/dev/null", program_invocation_name,
               "among_many_under_a_tracer", "traced", NULL);
        skip("strace: %m");
    }
    for (int i = 0; i < THREADS; i++)
        start(rest, NULL);
    nap(100);
    uint64_t released = stats().bytes_released;
    await(stats().bytes_released > released + 16 * MIB, churn(4 * MIB));
    check(stats().signals < THREADS, "%lu signals were sent", stats().signals);
}

static pthread_t first;

static void *outlive_first(void *unused)
{
    join(first);
    churn_bounded();
    must(markus_audit() == 0);
    exit(0);
    return unused;
}

static void *fork_and_end(void *unused)
{
    pid_t child = fork();
    if (child == 0) {
        first = pthread_self();
        start(outlive_first, NULL);
        pthread_exit(NULL);
    }
    reap(child, "the child");
    return unused;
}

/* Its id stays in use, while its stack and descriptor are too large for glibc to keep. */
CASE(first_thread_of_a_child_has_been_joined)
{
    pthread_t thread;
    pthread_attr_t attributes;
    must(!pthread_attr_init(&attributes) && !pthread_attr_setstacksize(&attributes, 64 * MIB));
    must(pthread_create(&thread, &attributes, fork_and_end, NULL) == 0);
    join(thread);
}

static void *spin_known(void *deaf)
{
    if (deaf)
        INLINE(rt_sigprocmask, SIG_SETMASK, &(uint64_t){UINT64_MAX}, NULL, sizeof(uint64_t));
    worker_id = gettid();
    return spin(NULL);
}

static void follow_a_deaf_thread(void)
{
    pthread_t deaf = start(spin_known, "deaf");
    await(worker_id, nap(1));
    await(stats().signals, churn(MIB));
    done = true;
    join(deaf);

    pid_t id = atomic_exchange(&worker_id, 0);
    await(tgkill(getpid(), id, 0) != 0, nap(1));
    for (int tries = 0; worker_id != id; tries++) { /* the number is free a moment later */
        need(tries < 100);
        if (tries) {
            done = true;
            nap(10);
        }
        int last = open("/proc/sys/kernel/ns_last_pid", O_WRONLY);
        need(last >= 0 && dprintf(last, "%d", id - 1) > 0 && close(last) == 0);
        worker_id = 0;
        done = false;
        start(spin_known, NULL);
        await(worker_id, nap(1));
    }
    double began = seconds(CLOCK_PROCESS_CPUTIME_ID); /* it must not seem short of a processor */
    await(seconds(CLOCK_PROCESS_CPUTIME_ID) > began + 0.05, nap(10));
    uint64_t signals = stats().signals;
    check(markus_audit() == 0 && stats().signals > signals,
          "the new thread is taken for the one that never answered");
}

CASE_WITH(id_of_one_that_never_answered_is_reused, "audit=inline")
{
    need(unshare(CLONE_NEWPID) == 0 || unshare(CLONE_NEWUSER | CLONE_NEWPID) == 0);
    reap(fork_to(follow_a_deaf_thread), "the child");
}
