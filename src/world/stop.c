#include "world/stop.h"

#include "base/stats.h"
#include "base/sys.h"
#include "os/own_thread.h"
#include "os/process.h"
#include "world/interruption.h"

#include <limits.h>

#define SPIN_NS (30 * NS_PER_US)
#define LOOK_AGAIN_NS (200 * NS_PER_US)
enum { MOST_DISCOVERIES = 100 };

/* Odd during a stop. Threads stay parked until it changes. */
static _Atomic uint32_t generation;

/* A hint of how many threads have yet to park. The records have the last word. */
static _Atomic uint32_t awaited;

static struct kernel_action glibc_action;

static void park(struct thread *thread, ucontext_t *context)
{
    uint32_t stop = atomic_load(&generation);
    if (stop % 2 == 0) /* a late answer to a stop that was abandoned */
        return;
    thread->context = context;
    store_release(&thread->parked_in, stop);
    if (atomic_fetch_sub(&awaited, 1) == 1)
        futex_wake(&awaited, 1);
    while (load_acquire(&generation) == stop)
        futex_wait(&generation, stop, FOREVER);
}

static void on_signal(int number, siginfo_t *info, void *context)
{
    struct thread *thread = thread_find(sys_gettid());
    if (thread && atomic_exchange(&thread->requested, false)) {
        park(thread, context);
        interruption_note(context);
    } else if (glibc_action.flags & SA_SIGINFO) {
        glibc_action.handler(number, info, context);
    }
}

/* glibc installs its handler when the first thread starts, and some programs reset all of them. */
static bool install_handler(void)
{
    struct kernel_action current = {0};
    if (sys_signal_action(SIGNAL_SETXID, NULL, &current) < 0)
        return false;
    if (current.handler == on_signal)
        return true;
    if ((uintptr_t)current.handler > (uintptr_t)SIG_IGN)
        glibc_action = current;
    struct kernel_action ours = {
        .handler = on_signal, .flags = SA_SIGINFO | SA_RESTART | SA_ONSTACK, .mask = UINT64_MAX};
    ours.mask &= ~SIGNAL_BIT(SIGSYS);
    arch_complete_action(&ours);
    return sys_signal_action(SIGNAL_SETXID, &ours, NULL) == 0;
}

const ucontext_t *stop_context_of(const struct thread *thread)
{
    bool parked = thread->id && load_acquire(&thread->parked_in) == load_relaxed(&generation);
    return parked ? thread->context : NULL;
}

static bool must_park(const struct thread *thread, pid_t caller)
{
    return thread->id && thread->id != caller && !thread->inert && !stop_context_of(thread);
}

/* Forgets a thread that has gone. The first thread lingers until the last one exits, but the kernel
 * clears the id in its descriptor. */
static void check_on(struct thread *thread)
{
    clockid_t clock;
    if (sys_thread_is_gone(process_id(), thread->id))
        store_relaxed(&thread->id, 0);
    else if (thread->id == process_id() && thread->handle && !thread->inert)
        thread->inert = pthread_getcpuclockid(thread->handle, &clock) == ESRCH;
}

static const char *request(struct thread *thread)
{
    if (atomic_exchange(&thread->requested, true))
        return NULL;
    long error = sys(tgkill, process_id(), thread->id, SIGNAL_SETXID);
    if (!error)
        return NULL;
    store_relaxed(&thread->requested, false);
    atomic_fetch_sub(&awaited, 1);
    if (error == -ESRCH)
        store_relaxed(&thread->id, 0);
    return error == -ESRCH ? NULL : "a thread cannot be signalled";
}

static size_t count_running(pid_t caller, bool checking)
{
    size_t running = 0;
    for (struct thread *thread = all_threads; thread; thread = thread->next) {
        if (checking && must_park(thread, caller))
            check_on(thread);
        running += must_park(thread, caller);
    }
    return running;
}

static const char *const not_stopping = "a thread does not stop; it may be blocking signal 33";

static const char *park_known_threads(pid_t caller, uint64_t deadline_ns)
{
    size_t running = count_running(caller, false);
    if (!running)
        return NULL;
    if (!install_handler())
        return "the signal handler cannot be installed";
    atomic_store(&awaited, (uint32_t)running);
    for (struct thread *thread = all_threads; thread; thread = thread->next) {
        const char *failure = must_park(thread, caller) ? request(thread) : NULL;
        if (failure)
            return failure;
    }
    for (uint64_t until = now_ns() + SPIN_NS; load_relaxed(&awaited) && now_ns() < until;)
        arch_relax();
    for (bool checking = false; count_running(caller, checking);) {
        uint64_t now = now_ns();
        if (now > deadline_ns)
            return not_stopping;
        uint32_t hint = load_relaxed(&awaited);
        futex_wait(&awaited, hint, LOOK_AGAIN_NS);
        checking = load_relaxed(&awaited) == hint;
    }
    return NULL;
}

/* Threads that certainly existed when the kernel counted: they did before, and still do. */
static size_t count_accounted_for(pid_t caller, size_t *parked)
{
    size_t inert = 0;
    *parked = 0;
    for (struct thread *thread = all_threads; thread; thread = thread->next) {
        if (thread->id && thread->inert)
            check_on(thread);
        inert += thread->id && thread->inert;
        *parked += thread->id != caller && stop_context_of(thread);
    }
    return *parked + inert + own_threads_running() + !own_thread_is_caller();
}

/* A thread that has not yet answered the last stop would only keep the others waiting. */
static bool has_straggler(pid_t caller)
{
    for (struct thread *thread = all_threads; thread; thread = thread->next) {
        if (!must_park(thread, caller) || !load_relaxed(&thread->requested))
            continue;
        check_on(thread);
        if (must_park(thread, caller))
            return true;
    }
    return false;
}

struct stop stop_begin(uint64_t patience_ns)
{
    struct stop stop = {.began_ns = now_ns()};
    pid_t caller = sys_gettid();
    threads_forget_own();
    /* A child may have been copied during a stop. */
    atomic_store(&generation, (load_relaxed(&generation) + 1) | 1);
    if (has_straggler(caller))
        stop.failure = not_stopping;

    /* The count needs no descriptor. The list does, so it is read only if the count disagrees, and
     * only once the threads that we know of cannot see a number being taken. */
    for (int round = 0; !stop.failure; round++) {
        if ((stop.failure = park_known_threads(caller, stop.began_ns + patience_ns)))
            break;
        size_t counted = threads_count_in_proc();
        stop.confirmed = count_accounted_for(caller, &stop.parked) == counted;
        enum discovery discovery =
            counted && !stop.confirmed ? threads_discover() : DISCOVERY_MEANINGLESS;
        if (discovery == DISCOVERY_MEANINGLESS)
            break;
        if (discovery == DISCOVERY_FAILED || round == MOST_DISCOVERIES)
            stop.failure = "/proc counts a thread that it does not let us find";
    }
    return stop;
}

uint64_t stop_end(const struct stop *stop)
{
    atomic_fetch_add(&generation, 1);
    uint64_t pause_ns = now_ns() - stop->began_ns, pause_us = pause_ns / NS_PER_US;
    if (stop->parked || stop->failure)
        futex_wake(&generation, INT_MAX);
    stat_add(pauses, 1);
    stat_add(pause_total_us, pause_us);
    stat_set(pause_max_us, max_size(stat_get(pause_max_us), pause_us));
    return pause_ns;
}
