/* While one thread frees memory, the waits of other threads neither end early with EINTR nor start
 * again from the beginning. A real signal or a cancellation still ends them. */
#include "bystander.h"
#include "table.h"
#include "wait_kinds.h"

enum { SHORT_MS = 500, LONG_MS = 1000 * 1000 };

static struct waiter library[] = {LIBRARY_WAITS(WAITER){0}}, sockets[] = {SOCKET_WAITS(WAITER){0}},
                     raw[] = {RAW_WAITS(WAITER){0}}, endless[] = {ENDLESS_WAITS(WAITER){0}},
                     unmasking[] = {UNMASKING_WAITS(WAITER){0}},
                     restarted[] = {RESTARTED_WAITS(WAITER){0}},
                     terminals[] = {TERMINAL_WAITS(WAITER){0}};

static char complaints[400];

static void complain_if(bool wrong, const struct waiter *waiter, const char *how)
{
    size_t used = strlen(complaints);
    if (wrong)
        snprintf(complaints + used, sizeof complaints - used, " %s %s;", waiter->name, how);
}

static void ignore(int number)
{
    (void)number;
}

static void begin(struct waiter *list, long ms)
{
    semaphore_set = semget(IPC_PRIVATE, 1, 0600);
    message_queue = msgget(IPC_PRIVATE, 0600);
    must(sigaction(SIGUSR1, &(struct sigaction){.sa_handler = ignore}, NULL) == 0);
    EACH (waiter, list) {
        waiter->ms = ms;
        waiter->thread = start(wait_once, waiter);
        await(waiter->ended || is_asleep(waiter->id), nap(1));
    }
}

/* Audits go on for as long as anyone waits, so a wait that starts again never ends. */
static void churn_until_ended(struct waiter *list)
{
    double limit = seconds(CLOCK_MONOTONIC) + PATIENCE_S / 4.0;
    EACH (waiter, list) {
        for (; !waiter->ended && seconds(CLOCK_MONOTONIC) < limit; nap(2))
            churn(8 * MIB);
        complain_if(!waiter->ended, waiter, "did not end");
    }
}

static void finish(void)
{
    semctl(semaphore_set, 0, IPC_RMID);
    msgctl(message_queue, IPC_RMID, NULL);
    check(!*complaints, "waits went wrong:%s", complaints);
}

static void expect_timeouts(struct waiter *list)
{
    begin(list, SHORT_MS);
    nap(30); /* time that a resumed wait must count exactly once */
    churn_until_ended(list);
    EACH (waiter, list) {
        /* Sockets count time in ticks of up to 10 ms. */
        bool early = waiter->took < (SHORT_MS - 10) / 1e3;
        complain_if(waiter->ended && (waiter->error || early), waiter,
                    waiter->error ? strerrorname_np(waiter->error) : "ended early");
    }
    finish();
}

static void signal_each(struct waiter *list)
{
    EACH (waiter, list) {
        nap(3);
        complain_if(waiter->ended, waiter, "ended early");
        pthread_kill(waiter->thread, SIGUSR1);
    }
}

/* A signal within microseconds of a stop may be missed, as compatibility.md says. */
static void signal_once_more(struct waiter *list)
{
    nap(50);
    EACH (waiter, list) {
        if (!waiter->ended)
            pthread_kill(waiter->thread, SIGUSR1);
    }
}

static void expect_interruptions(struct waiter *list)
{
    begin(list, LONG_MS);
    churn(200 * MIB);
    start_churning();
    signal_each(list);
    signal_once_more(list);
    stop_churning();
    churn_until_ended(list);
    EACH (waiter, list)
        complain_if(waiter->ended && waiter->error != EINTR, waiter, "did not give EINTR");
    finish();
}

CASE(library_calls_time_out)
{
    expect_timeouts(library);
}

CASE(sockets_time_out)
{
    expect_timeouts(sockets);
}

CASE(raw_calls_time_out)
{
    expect_timeouts(raw);
}

CASE(signal_ends_library_calls)
{
    expect_interruptions(library);
}

CASE(signal_ends_socket_calls)
{
    expect_interruptions(sockets);
}

CASE(signal_ends_raw_calls)
{
    expect_interruptions(raw);
}

CASE(only_a_signal_ends_endless_calls)
{
    expect_interruptions(endless);
}

/* Only x86-64 shows a handler that the kernel is about to make a call again. */
static void need_visible_restarts(void)
{
#ifndef __x86_64__
    skip("restarts cannot be seen on this processor");
#endif
}

CASE(terminals_time_out)
{
    need_visible_restarts();
    expect_timeouts(terminals);
}

CASE(signal_ends_terminal_calls)
{
    need_visible_restarts();
    expect_interruptions(terminals);
}

/* Runs with every signal blocked, so the stop that it waits for arrives just as it returns. */
static void return_into_a_stop(int number)
{
    enum { STOP_SIGNAL = 33 };
    (void)number;
    uint64_t pending = 0;
    for (double limit = seconds(CLOCK_MONOTONIC) + 0.5;
         !(pending >> (STOP_SIGNAL - 1) & 1) && seconds(CLOCK_MONOTONIC) < limit; sched_yield())
        syscall(SYS_rt_sigpending, &pending, sizeof pending);
}

static void handle_with_all_blocked(int number, void (*handler)(int))
{
    struct sigaction action = {.sa_handler = handler};
    memset(&action.sa_mask, 0xff, sizeof action.sa_mask);
    must(sigaction(number, &action, NULL) == 0);
}

static struct waiter *stopped;

/* The stop waits for this thread, while the others are in it already. */
static void signal_within_a_stop(int number)
{
    return_into_a_stop(number);
    nap(5);
    EACH (waiter, stopped)
        pthread_kill(waiter->thread, SIGUSR1);
}

static void expect_interruptions_within_a_stop(struct waiter *list)
{
    stopped = list;
    begin(list, LONG_MS);
    churn(64 * MIB);
    EACH (waiter, list)
        complain_if(waiter->ended, waiter, "ended early");
    handle_with_all_blocked(SIGUSR2, signal_within_a_stop);
    start_churning();
    raise(SIGUSR2);
    stop_churning();
    churn_until_ended(list);
    EACH (waiter, list)
        complain_if(waiter->ended && waiter->error != EINTR, waiter, "did not give EINTR");
    finish();
}

CASE(signal_during_a_stop_ends_restarted_calls)
{
    need_visible_restarts();
    expect_interruptions_within_a_stop(restarted);
    expect_interruptions_within_a_stop(terminals);
}

CASE(signal_during_a_stop_ends_other_calls)
{
    expect_interruptions_within_a_stop(library);
    expect_interruptions_within_a_stop(sockets);
    expect_interruptions_within_a_stop(raw);
    expect_interruptions_within_a_stop(endless);
}

CASE(wake_up_survives_a_stop_behind_the_handler)
{
    begin(unmasking, LONG_MS);
    handle_with_all_blocked(SIGUSR1, return_into_a_stop);
    EACH (waiter, unmasking)
        pthread_kill(waiter->thread, SIGUSR1);
    nap(20);
    churn_until_ended(unmasking);
    finish();
}

CASE(cancellation_ends_library_calls)
{
    begin(library, LONG_MS);
    EACH (waiter, library) {
        churn(8 * MIB);
        pthread_cancel(waiter->thread);
    }
    churn_until_ended(library);
    EACH (waiter, library) {
        complain_if(waiter->ended && join(waiter->thread) != PTHREAD_CANCELED, waiter,
                    "was not cancelled");
    }
    finish();
    churn_bounded();
}
