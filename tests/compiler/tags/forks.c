/* The spans are shared memory, and yet a forked child has a heap of its own. */
#include "filters.h"
#include "table.h"

#include <pwd.h>

enum { FORKS = 40 };
static atomic_bool done;
static char *block;

static int change_the_block(void *unused)
{
    (void)unused;
    check(holds(block, 100, 'p'), "the child lacks what the parent wrote");
    memset(block, 'c', 100);
    return 0;
}

static void expect_private(pid_t (*make_child)(void))
{
    block = filled(100, 'p');
    for (int i = 0; i < 3; i++) {
        pid_t child = make_child();
        if (child == 0)
            _exit(change_the_block(NULL));
        reap(child, "the child");
        check(holds(block, 100, 'p'), "the parent sees what the child wrote");
    }
}

static pid_t fork_by_number(void)
{
    return (pid_t)syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0);
}

static pid_t clone_on_a_small_block(void)
{
    return clone(change_the_block, (char *)filled(16 * KIB, 0) + 16 * KIB, SIGCHLD, NULL);
}

static pid_t fork_twice(void)
{
    pid_t child = fork();
    if (child == 0) {
        expect_private(fork);
        churn(64 * MIB);
        keep_alive(32 * MIB);
    }
    return child;
}

CASE(without_handlers)
{
    expect_private(_Fork);
}

CASE(by_number)
{
    expect_private(fork_by_number);
}

CASE(cloned_onto_a_block)
{
    expect_private(clone_on_a_small_block);
}

CASE(grandchildren_and_growth)
{
    expect_private(fork_twice);
}

static void on_segv(int number)
{
    fail("the program's handler got signal %d", number);
}

CASE(the_program_keeps_its_fault_handler)
{
    signal(SIGSEGV, on_segv);
    pid_t child = fork();
    must(signal(SIGSEGV, SIG_DFL) == on_segv);
    if (child == 0)
        _exit(0);
    reap(child, "the child");
}

static volatile unsigned long global_count, *heap_count;

static void *count(void *unused)
{
    while (!done) {
        ++*heap_count;
        ++global_count;
        free(opaque(malloc(100)));
    }
    return unused;
}

static void expect_counts_to_agree(void)
{
    check(*heap_count - global_count <= 1, "the heap shows %lu, and the globals %lu", *heap_count,
          global_count);
}

CASE(the_child_sees_one_instant)
{
    heap_count = filled(sizeof *heap_count, 0);
    pthread_t thread = start(count, NULL);
    for (int i = 0; i < FORKS; i++)
        reap(fork_to(expect_counts_to_agree), "the child");
    done = true;
    join(thread);
    check(*heap_count == global_count, "a write was lost");
}

/* glibc holds a lock here, which fork takes after its handlers. */
static void *look_users_up(void *unused)
{
    struct passwd entry, *found;
    char text[1024];
    while (!done)
        getpwuid_r(0, &entry, text, sizeof text, &found);
    return unused;
}

static void *fork_too(void *unused)
{
    while (!done)
        reap(fork_to(expect_counts_to_agree), "the child");
    return unused;
}

CASE(other_threads_hold_the_locks_of_fork)
{
    heap_count = filled(sizeof *heap_count, 0);
    pthread_t threads[] = {start(look_users_up, NULL), start(look_users_up, NULL),
                           start(fork_too, NULL)};
    for (int i = 0; i < FORKS; i++)
        reap(fork_to(expect_counts_to_agree), "the child");
    done = true;
    for (size_t i = 0; i < COUNT(threads); i++)
        join(threads[i]);
}

static void *hog_stdout(void *unused)
{
    while (!done) {
        flockfile(stdout);
        nap(2);
        funlockfile(stdout);
        nap(1);
    }
    return unused;
}

/* For a variant of the library that takes this lock where glibc takes its own. */
CASE(another_thread_holds_stdout)
{
    filter_call(SYS_timer_create, ANY_USE, SECCOMP_RET_KILL_PROCESS);
    signal(SIGSEGV, on_segv);
    heap_count = filled(sizeof *heap_count, 0);
    pthread_t threads[] = {start(hog_stdout, NULL), start(count, NULL)};
    for (int i = 0; i < FORKS / 2; i++, nap(2))
        reap(fork_to(expect_counts_to_agree), "the child");
    done = true;
    for (size_t i = 0; i < COUNT(threads); i++)
        join(threads[i]);
}

static void *keep_auditing(void *unused)
{
    while (!done)
        churn(MIB);
    return unused;
}

CASE(another_thread_is_in_an_audit)
{
    heap_count = filled(sizeof *heap_count, 0);
    pthread_t threads[] = {start(keep_auditing, NULL), start(keep_auditing, NULL)};
    for (int i = 0; i < FORKS; i++) {
        reap(fork_to(expect_counts_to_agree), "the child");
        churn(2 * MIB);
    }
    done = true;
    for (size_t i = 0; i < COUNT(threads); i++)
        join(threads[i]);
}

static int ends[2];

static void *read_numbers(void *unused)
{
    int *number = filled(sizeof *number, 0xff);
    for (int expected = 0; read(ends[0], number, sizeof *number) > 0; expected++)
        check(*number == expected, "read gave %d for %d", *number, expected);
    return unused;
}

static void write_numbers(void)
{
    for (int i = 0; i < 2000; i++) {
        must(write(ends[1], &i, sizeof i) == sizeof i);
        usleep(100);
    }
}

CASE(the_kernel_writes_to_the_heap_meanwhile)
{
    heap_count = filled(sizeof *heap_count, 0);
    must(pipe(ends) == 0);
    pid_t writer = fork_to(write_numbers);
    close(ends[1]);
    pthread_t reader = start(read_numbers, NULL);
    for (int i = 0; i < FORKS; i++)
        reap(fork_to(expect_counts_to_agree), "the child");
    reap(writer, "the writer");
    join(reader);
}
