/* Threads that wait neither hold freed blocks back, nor waste audits, nor put them off. */
#include "stops.h"
#include "wait_kinds.h"

static atomic_int worker_id;

static void *survivors[16384];

/* Blocks die in no order, so only audits bring any back. */
static void replace_some(void)
{
    static unsigned seed;
    for (int i = 0; i < 512; i++) {
        void **place = &survivors[rand_r(&seed) % COUNT(survivors)];
        free(*place);
        *place = filled(500, 1);
    }
}

static void replace_through_audits(unsigned count)
{
    uint64_t wanted = stats().audits + count;
    await(stats().audits >= wanted, replace_some());
}

static void *expect_little_held(void *unused)
{
    await_sleep(&worker_id);
    for (int i = 0; i < 400; i++)
        replace_some();
    replace_through_audits(3);
    check(stats().bytes_held < MIB, "%lu KiB wait for a thread", stats().bytes_held / KIB);
    _exit(0);
    return unused;
}

/* With 8 MiB live, all of which dies while the first thread waits. */
static pthread_t start_replacing(void)
{
    for (int i = 0; i < 100; i++)
        replace_some();
    worker_id = gettid();
    return start(expect_little_held, NULL);
}

CASE(nothing_waits_for_a_join)
{
    join(start_replacing());
}

CASE(nothing_waits_for_a_join_that_proc_hides)
{
    hide_calls();
    join(start_replacing());
}

CASE(nothing_waits_for_a_long_sleep)
{
    start_replacing();
    INLINE(nanosleep, SPAN(1000 * 1000));
}

CASE(nothing_waits_for_a_pipe)
{
    start_replacing();
    wait_in_pipe_fgetc(0);
}

CASE(nothing_waits_for_a_socket)
{
    start_replacing();
    wait_in_fgetc(0);
}

CASE(nothing_waits_for_a_terminal)
{
    int master = posix_openpt(O_RDWR | O_NOCTTY);
    need(master >= 0 && unlockpt(master) == 0);
    start_replacing();
    fgetc(fdopen(open(ptsname(master), O_RDONLY | O_NOCTTY), "r"));
}

static void *read_until_timeout(void *period_ms)
{
    for (FILE *stream = fdopen(stuck_socket((long)period_ms), "r");; clearerr(stream))
        check(fgetc(stream) == EOF && errno == EAGAIN, "a read failed: %m");
}

/* Each wakes seldom, but one or another always does. */
static void expect_audits_beside_readers(void)
{
    keep_alive(32 * MIB);
    for (long i = 0; i < 60; i++)
        start(read_until_timeout, (void *)(100 + 7 * i));
    replace_through_audits(100);
    check(stats().abandoned_audits < 10, "%lu audits were void", stats().abandoned_audits);
    check(stats().bytes_released > stats().bytes_freed / 2, "audits released little");
    _exit(0);
}

CASE_WITH(audits_finish_beside_readers_that_wake, "ratio=16,audit=inline")
{
    install_lenient_filter();
    expect_audits_beside_readers();
}

CASE_WITH(audits_finish_beside_readers_that_proc_hides, "ratio=16,audit=inline")
{
    hide_calls();
    expect_audits_beside_readers();
}

static pthread_barrier_t meeting;

static void *meet_twice(void *unused)
{
    pthread_barrier_wait(&meeting);
    pthread_barrier_wait(&meeting);
    return unused;
}

/* Their stacks and mappings have to be read, which puts audits off by some 12 MiB. */
CASE_WITH(waiting_threads_do_not_count_as_heap, "early=0")
{
    enum { THREADS = 1000 };
    must(pthread_barrier_init(&meeting, NULL, THREADS + 1) == 0);
    for (int i = 0; i < THREADS; i++)
        start(meet_twice, NULL);
    pthread_barrier_wait(&meeting);
    replace_through_audits(4);
    uint64_t before = stats().bytes_freed;
    replace_through_audits(4);
    size_t between = (stats().bytes_freed - before) / 4;
    check(between < 40 * MIB, "%zu MiB are freed between two audits", between / MIB);
}
