/* Every way of making a process works while another thread is in the middle of audits. */
#include "bystander.h"
#include "victims.h"
#include <spawn.h>
#include <sys/single_threaded.h>
#include <sys/time.h>

enum { CHILDREN = 40, STATUS = 42 };

static char *const exit_42[] = {"/bin/sh", "-c", "exit 42", NULL};

static void expect_status(int status)
{
    check(WIFEXITED(status) && WEXITSTATUS(status) == STATUS, "wait status %#x", status);
}

static void repeat_beside_audits(int (*make_child)(void))
{
    start_churning();
    for (int i = 0; i < CHILDREN; i++)
        expect_status(make_child());
    stop_churning();
    expect_full_service();
}

/* Until the exec the child runs in the parent's memory, and the parent's thread cannot stop. */
static int by_vfork(void)
{
    pid_t child = vfork();
    if (child == 0) {
        nap(2);
        execv(exit_42[0], exit_42);
        _exit(1);
    }
    return wait_status(child);
}

CASE(vfork)
{
    repeat_beside_audits(by_vfork);
}

/* The child's _exit must not take the parent's allocator down with it. */
static int by_vfork_without_exec(void)
{
    pid_t child = vfork();
    if (child == 0) {
        closefrom(3);
        _exit(STATUS);
    }
    return wait_status(child);
}

CASE(vfork_without_exec)
{
    repeat_beside_audits(by_vfork_without_exec);
}

static int by_posix_spawn(void)
{
    pid_t child;
    must((errno = posix_spawn(&child, exit_42[0], NULL, NULL, exit_42, environ)) == 0);
    return wait_status(child);
}

CASE(posix_spawn)
{
    repeat_beside_audits(by_posix_spawn);
}

static int by_system(void)
{
    return system("exit 42");
}

CASE(system)
{
    repeat_beside_audits(by_system);
}

static int by_popen(void)
{
    char line[16];
    FILE *output = popen("echo hello; exit 42", "r");
    must(output && fgets(line, sizeof line, output) && !strcmp(line, "hello\n"));
    return pclose(output);
}

CASE(popen)
{
    repeat_beside_audits(by_popen);
}

static atomic_bool forks_done;

static void *popen_until_done(void *unused)
{
    while (!forks_done)
        expect_status(by_popen());
    return unused;
}

static void do_nothing(void)
{
}

/* popen allocates for each open stream, under a lock that fork takes too since glibc 2.41. */
CASE(popen_beside_fork)
{
    for (int i = 0; i < 300; i++)
        must(popen(":", "r"));
    pthread_t threads[] = {start(popen_until_done, NULL), start(popen_until_done, NULL)};
    for (int i = 0; i < 300; i++)
        reap(fork_to(do_nothing), "the child");
    forks_done = true;
    for (size_t i = 0; i < COUNT(threads); i++)
        join(threads[i]);
    churn_bounded();
}

/* glibc's list of fork handlers moves to the heap when it outgrows this. It must not grow a second
 * time here: fork would read the old copy after it is freed. */
enum { HANDLERS_IN_PLACE = 48 };

static atomic_bool adder_ready, fork_begun;
static int adder_delay;

static void note_fork_begun(void)
{
    fork_begun = true;
}

static void add_empty_handlers(int count)
{
    while (count--)
        must(pthread_atfork(NULL, NULL, NULL) == 0);
}

static void *outgrow_handler_list(void *unused)
{
    adder_ready = true;
    while (!fork_begun)
        sched_yield();
    for (volatile int i = 0; i < adder_delay; i++)
        continue;
    add_empty_handlers(4);
    return unused;
}

static void fork_while_handlers_are_added(void)
{
    alarm(PATIENCE_S);
    must(pthread_atfork(note_fork_begun, NULL, NULL) == 0);
    add_empty_handlers(HANDLERS_IN_PLACE - 2);
    pthread_t adder = start(outgrow_handler_list, NULL);
    while (!adder_ready)
        sched_yield();
    reap(fork_to(do_nothing), "the child");
    join(adder);
}

/* pthread_atfork allocates under a lock that fork takes back after each handler. */
CASE(handlers_added_beside_fork)
{
    for (adder_delay = 0; adder_delay < 5000; adder_delay += 50)
        reap(fork_to(fork_while_handlers_are_added), "a process that forks");
    churn_bounded();
}

/* A stop that is pending at the moment of an exec must not kill the new program. */
static void exec_beside_audits(void)
{
    start_churning();
    nap(3);
    execv(exit_42[0], exit_42);
}

static int by_exec_in_threaded_child(void)
{
    return wait_status(fork_to(exec_beside_audits));
}

CASE(exec_with_threads)
{
    for (int i = 0; i < CHILDREN; i++)
        expect_status(by_exec_in_threaded_child());
    churn_bounded();
}

/* No fork handler runs. The child of a program with one thread may still use the heap. */
static void expect_service_in(pid_t (*duplicate)(void))
{
    churn(100 * MIB);
    pid_t child = duplicate();
    if (child == 0) {
        churn_bounded();
        expect_held_in(map_anonymous(PAGE, MAP_PRIVATE));
        _exit(0);
    }
    reap(child, "the child");
    expect_full_service();
}

CASE(fork_without_handlers)
{
    expect_service_in(_Fork);
}

static pid_t raw_clone(void)
{
    return (pid_t)syscall(SYS_clone, SIGCHLD, 0L, 0L, 0L, 0L);
}

CASE(raw_clone)
{
    expect_service_in(raw_clone);
}

static volatile sig_atomic_t forked;

static void fork_once_more(int number)
{
    (void)number;
    reap(fork_to(do_nothing), "the handler's child");
    forked++;
}

static void fork_with_signal_after(long microseconds)
{
    int before = forked;
    must(setitimer(ITIMER_REAL, &(struct itimerval){.it_value = {0, microseconds}}, NULL) == 0);
    reap(fork_to(do_nothing), "the child");
    await(forked != before, nap(1));
}

/* A signal that comes during the system call is delivered before the fork handlers run. An earlier
 * one finds them taking their locks, or, once there are threads, glibc holding one of its own. */
CASE(fork_interrupted_by_fork)
{
    signal(SIGALRM, fork_once_more);
    for (int i = 0; i < 100; i++)
        fork_with_signal_after(60 + 3 * i);
    for (int i = 0; i < 1000 && __libc_single_threaded; i++)
        fork_with_signal_after(1 + i % 12);
    expect_full_service();
}

static void *fork_and_serve(void *unused)
{
    reap(fork_to(expect_full_service), "the child");
    return unused;
}

CASE(fork_from_second_thread)
{
    churn(100 * MIB);
    join(start(fork_and_serve, NULL));
}

/* The allocator leaves no child of its own for wait() to find. */
CASE(no_hidden_children)
{
    churn_bounded();
    check(waitpid(-1, NULL, WNOHANG | __WALL) == -1 && errno == ECHILD, "there is a child");
}
