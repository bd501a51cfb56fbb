#include "world/stop.h"

#include "base/stats.h"
#include "base/sys.h"
#include "os/aside.h"
#include "os/own_thread.h"
#include "world/discovery.h"
#include "world/gate.h"
#include "world/handlers.h"
#include "world/parking.h"

#define LOOK_AGAIN_NS (200 * NS_PER_US)
#define FIRST_INQUIRY_NS (2 * NS_PER_MS)
#define BRIEF_BLOCK_NS (50 * NS_PER_MS)
enum { MOST_DISCOVERIES = 100, MOST_JUDGEMENTS = 3 };

/* A thread that has slept through so many is not expected to wake just as a file is open. */
enum { SETTLED_AFTER_STOPS = 16 };

static const char *const not_stopping = "a thread does not stop; it may be blocking signal 33";

static pid_t caller;

/* The flags that show a thread to be stopped, once it is held. */
static uint32_t stopping_flags;

static bool is_other(const struct thread *thread)
{
    return thread->id && thread->id != caller && !thread->inert;
}

static bool is_at_rest(const struct thread *thread)
{
    return atomic_load(&thread->state) & stopping_flags;
}

static bool is_held(const struct thread *thread)
{
    return load_relaxed(&thread->state) & THREAD_HELD;
}

static bool is_unjudged(const struct thread *thread)
{
    return is_other(thread) && !is_held(thread) && !is_at_rest(thread);
}

static bool is_unknown(const struct thread *thread)
{
    return is_other(thread) && thread->watch.left_alone;
}

static bool is_awaited(const struct thread *thread)
{
    return is_other(thread) && !thread->watch.left_alone && !is_at_rest(thread);
}

static size_t count_threads(bool (*wanted)(const struct thread *))
{
    size_t count = 0;
    for_each_thread (thread)
        count += wanted(thread);
    return count;
}

/* A thread that runs on without answering the last stop would only keep the others waiting. */
static bool is_straggler(const struct thread *thread)
{
    return is_awaited(thread) && blocked_ignores_request(thread);
}

static const char *request(struct thread *thread, bool *prepared)
{
    if (!*prepared && !(*prepared = parking_prepare()))
        return "the signal handler cannot be installed";
    blocked_note_request(thread);
    stat_add(signals, 1);
    return parking_request(thread) && thread_check_on(thread) ? "a thread cannot be signalled"
                                                              : NULL;
}

/* Unless `firmly`, passes over a thread that is to be signalled but must be judged again first. */
static const char *hold_judged(bool firmly)
{
    bool prepared = false;
    for_each_thread (thread) {
        if (!is_other(thread) || is_held(thread))
            continue;
        if (!firmly && is_awaited(thread) && blocked_may_have_changed(thread))
            continue;
        thread_equip(thread);
        /* One that has come to rest since it was judged no longer needs watching. */
        if (atomic_fetch_or(&thread->state, THREAD_HELD) & stopping_flags) {
            thread->watch.left_alone = false;
            continue;
        }
        const char *failure = thread->watch.left_alone ? NULL : request(thread, &prepared);
        if (failure)
            return failure;
    }
    return NULL;
}

static bool is_loose(const struct thread *thread)
{
    return is_other(thread) && !is_held(thread);
}

static const char *hold_all(void)
{
    for (int judgements = 1;; judgements++) {
        const char *failure = hold_judged(judgements == MOST_JUDGEMENTS);
        if (failure || !count_threads(is_loose))
            return failure;
        blocked_judge(is_unjudged);
    }
}

static void chase_awaited(void)
{
    bool repeated = false;
    for_each_thread (thread) {
        if (!is_awaited(thread) || !thread_check_on(thread) || repeated)
            continue;
        parking_repeat(thread);
        repeated = true;
    }
}

/* A lowly thread may wait a long time for a processor to take its signal on. */
static void raise_awaited(void)
{
    for_each_thread (thread)
        if (is_awaited(thread) && !thread->raised)
            thread->raised = scheduling_raise(thread->id, &thread->own);
}

static void lower_raised(void)
{
    for_each_thread (thread) {
        if (thread->raised)
            scheduling_set(thread->id, thread->own);
        thread->raised = false;
    }
}

static const char *await_answers(uint64_t patience_ns)
{
    uint64_t progress_ns = now_ns(), inquiry_ns = FIRST_INQUIRY_NS;
    for (size_t before = SIZE_MAX;;) {
        uint32_t announced = gate_announcements();
        size_t awaited = count_threads(is_awaited);
        if (!awaited)
            return NULL;
        uint64_t now = now_ns();
        if (awaited < before) {
            progress_ns = now;
        } else if (now - progress_ns > patience_ns) {
            blocked_excuse(is_awaited, EXCUSE_STILL);
            return count_threads(is_awaited) ? not_stopping : NULL;
        } else if (now - progress_ns > inquiry_ns) {
            blocked_excuse(is_awaited,
                           inquiry_ns < BRIEF_BLOCK_NS ? EXCUSE_WAITING : EXCUSE_BLOCKED);
            chase_awaited();
            raise_awaited();
            inquiry_ns *= 2;
            continue;
        } else {
            chase_awaited();
        }
        before = awaited;
        gate_await_announcements(announced + (uint32_t)awaited, LOOK_AGAIN_NS);
    }
}

/* Threads that certainly existed when the kernel counted: they did before, and still do. That an
 * unknown one does is for stop_verify to say. */
static size_t count_accounted_for(bool thoroughly)
{
    size_t count = own_threads_running() + !own_thread_is_caller();
    for_each_thread (thread) {
        if (thread->id != caller && (thread->inert || thoroughly))
            thread_check_on(thread);
        count += thread->id && thread->id != caller;
    }
    return count;
}

/* The count needs no descriptor. The list does, so it is read only if the count disagrees. */
static const char *stop_every_thread(struct stop *stop, uint64_t patience_ns)
{
    for (int round = 0; round < MOST_DISCOVERIES; round++) {
        const char *failure = hold_all();
        if (failure || (failure = await_answers(patience_ns)))
            return failure;
        size_t counted = discovery_count(), known = count_accounted_for(false);
        if (counted && known > counted)
            known = count_accounted_for(true);
        stop->confirmed = known == counted;
        if (!counted || stop->confirmed)
            return NULL;
        enum discovery found = known < counted ? discover_threads(counted - known) : DISCOVERY_DONE;
        if (found == DISCOVERY_MEANINGLESS)
            return NULL;
        if (found == DISCOVERY_FAILED)
            break;
        blocked_judge(is_unjudged);
    }
    return "/proc counts a thread that cannot be found";
}

static void take_stock(struct stop *stop)
{
    for_each_thread (thread) {
        if (is_unknown(thread)) {
            stop->unknown++;
            stop->exposed |= stop->number - thread->watch.since < SETTLED_AFTER_STOPS;
            stop->still_since = max_size(stop->still_since, thread->watch.since);
        } else if (is_other(thread) && (atomic_load(&thread->state) & THREAD_PARKED)) {
            stop->parked++;
            stop->busy += thread->watch.seen == SEEN_RUNNING;
        } else if (is_other(thread)) {
            stop->held++;
            /* The kernel takes the number before it waits. */
            stop->exposed |=
                thread->waits_in->kind == GATED_OPENING && thread->watch.waits != thread->waits;
            thread->watch.waits = thread->waits;
        }
    }
}

static void choose_flags(void)
{
    stopping_flags = THREAD_PARKED | (gate_is_trusted() ? THREAD_WAITING : 0);
}

static const char *try_to_stop(struct stop *stop, uint64_t patience_ns)
{
    choose_flags();
    for_each_thread (thread)
        thread->watch.left_alone = false;
    blocked_judge(is_unjudged);
    stop->began_ns = now_ns();
    gate_shut();
    if (count_threads(is_straggler))
        return not_stopping;
    const char *failure = stop_every_thread(stop, patience_ns);
    lower_raised();
    return failure;
}

static bool is_only_waiting(const struct thread *thread)
{
    return is_other(thread) && !thread->watch.left_alone &&
           !(atomic_load(&thread->state) & THREAD_PARKED);
}

struct stop stop_begin(uint64_t patience_ns, enum curiosity curiosity)
{
    struct stop stop = {.number = blocked_next_stop(curiosity)};
    caller = sys_gettid();
    aside_hold_signals(true);
    threads_forget_own();
    stop.raised = count_threads(is_other) && scheduling_raise(caller, &stop.own);
    stop.failure = try_to_stop(&stop, patience_ns);

    /* Only now can no thread install another handler. */
    if (!stop.failure && count_threads(is_only_waiting)) {
        handlers_verify();
        if (!gate_is_trusted()) {
            gate_open();
            stop.failure = try_to_stop(&stop, patience_ns);
        }
    }
    if (!stop.failure)
        take_stock(&stop);
    return stop;
}

bool stop_view(const struct thread *thread, struct thread_view *view)
{
    if (!is_other(thread) || !is_held(thread))
        return false;
    if (thread->watch.left_alone) {
        bool seen = thread->watch.seen == SEEN_IN_CALL;
        *view =
            (struct thread_view){.stack_pointer = seen ? thread->watch.call.sp : thread->handle};
    } else if (atomic_load(&thread->state) & THREAD_PARKED) {
        uintptr_t end = align_up(arch_context_end(thread->context), sizeof(void *));
        *view = (struct thread_view){.registers = {(uintptr_t)thread->context, end},
                                     .stack_pointer = arch_context_sp(thread->context)};
    } else {
        uintptr_t vectors = (uintptr_t)thread->vectors;
        *view = (struct thread_view){{thread->frame, thread->frame + ARCH_FRAME_BYTES},
                                     {vectors, vectors + arch_vector_bytes()},
                                     thread->frame};
    }
    return true;
}

bool stop_is_made_by(const struct thread *thread)
{
    return thread->id == caller;
}

bool stop_has_unknown_since(uint64_t after, uint64_t by)
{
    for_each_thread (thread)
        if (is_unknown(thread) && thread->watch.since > after && thread->watch.since <= by)
            return true;
    return false;
}

const char *stop_verify(const struct stop *stop)
{
    /* If one had only just gone to sleep, every candidate waits for it whatever was read. */
    if (!stop->unknown || stop->still_since == stop->number)
        return NULL;
    atomic_thread_fence(memory_order_seq_cst);
    return blocked_verify(is_unknown, stop->exposed) ? NULL
                                                     : "a blocked thread woke during the scan";
}

uint64_t stop_end(const struct stop *stop)
{
    uint64_t pause_ns = now_ns() - stop->began_ns, pause_us = pause_ns / NS_PER_US;
    gate_open();
    aside_hold_signals(false);
    if (stop->raised)
        scheduling_set(0, stop->own);
    stat_add(pauses, 1);
    stat_add(pause_total_us, pause_us);
    stat_set(pause_max_us, max_size(stat_get(pause_max_us), pause_us));
    return pause_ns;
}

void stop_forget(const struct stop *stop)
{
    gate_forget();
    if (stop->raised)
        scheduling_set(0, stop->own);
}
