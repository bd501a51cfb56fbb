#include "world/blocked.h"

#include "base/sys.h"
#include "os/sandbox.h"
#include "os/unseen.h"
#include "world/discovery.h"
#include "world/gate.h"
#include "world/interruption.h"

#include <stdio.h>
#include <stdlib.h>

/* A thread that has just gone to sleep spoils the audit. So many times in a row are too many. */
enum { MOST_WAKES_UNSEEN = 2, MOST_WAKES_IN_CALL = 3 };

/* For so many stops, one such thread makes us expect others, and /proc is not tried again. */
enum { RECENT_STOPS = 16 };

static uint64_t stop_number, expect_wakers_until, blind_until;
static enum curiosity curiosity, last_curiosity;

/* 0 if it cannot be read. */
static uint64_t processor_time(pid_t id)
{
    struct timespec time = {0};
    sys(clock_gettime, sys_thread_clock(id), &time);
    return (uint64_t)time.tv_sec * NS_PER_S + (uint64_t)time.tv_nsec;
}

/* Some kernels count in ticks, between which a thread can run unnoticed. */
static bool clocks_are_exact(void)
{
    enum { TRIALS = 8, MOST_STALLS = 2 };
    static enum { UNKNOWN, COARSE, EXACT } clocks;
    if (clocks == UNKNOWN) {
        pid_t caller = sys_gettid();
        unsigned stalls = 0;
        for (int trial = 0; trial < TRIALS; trial++) {
            uint64_t before = processor_time(caller);
            stalls += processor_time(caller) == before;
        }
        clocks = stalls <= MOST_STALLS ? EXACT : COARSE;
    }
    return clocks == EXACT;
}

bool blocked_is_unmoved(const struct thread *thread)
{
    return thread->watch.clock_ns && processor_time(thread->id) == thread->watch.clock_ns;
}

bool blocked_may_have_changed(const struct thread *thread)
{
    uint64_t clock = clocks_are_exact() ? processor_time(thread->id) : 0;
    return clock && clock != thread->watch.clock_ns && clock == processor_time(thread->id);
}

static void note_running(struct watch *watch)
{
    watch->seen = SEEN_RUNNING;
    watch->wakes = 0;
    store_relaxed(&watch->restless, true);
}

static void read_clock(struct thread *thread)
{
    struct watch *watch = &thread->watch;
    uint64_t clock = clocks_are_exact() ? processor_time(thread->id) : 0;
    if (clock && clock == watch->clock_ns && watch->seen != SEEN_RUNNING) {
        watch->wakes = watch->since == stop_number ? watch->wakes : 0;
        return;
    }
    if (clock && clock < watch->clock_ns) /* the id has gone to a new thread, which owes nothing */
        atomic_fetch_and(&thread->state, THREAD_HELD | THREAD_WAITING | THREAD_PARKED);
    watch->wakes += watch->since != stop_number;
    watch->clock_ns = clock;
    watch->since = stop_number;
    watch->since_ns = now_ns();
    watch->seen = SEEN_STILL;
    store_relaxed(&watch->in_call, false);
    if (!blocked_is_unmoved(thread))
        note_running(watch);
}

/* The file holds "running", or the call's number, its arguments if it is one, and sp and ip. */
static void read_call(struct thread *thread)
{
    struct watch *watch = &thread->watch;
    char path[64], text[256], *at = text;
    snprintf(path, sizeof path, "/proc/self/task/%d/syscall", thread->id);
    if (sys_read_file(path, text, sizeof text) <= 0 && blocked_is_unmoved(thread)) {
        blind_until = stop_number + RECENT_STOPS;
        return;
    }
    if (!text[0] || text[0] == 'r' || !blocked_is_unmoved(thread)) {
        note_running(watch);
        return;
    }
    struct system_call *call = &watch->call;
    *call = (struct system_call){.number = strtol(at, &at, 10)};
    for (size_t i = 0; call->number >= 0 && i < COUNT(call->arguments); i++)
        call->arguments[i] = (long)strtoul(at, &at, 16);
    call->sp = strtoul(at, &at, 16);
    call->ip = strtoul(at, &at, 16);
    watch->seen = SEEN_IN_CALL;
    thread->inert = !call->ip && discovery_finds_inert(thread->id);
}

struct inquiry {
    bool (*wanted)(const struct thread *);
    bool signalled; /* so what was seen before may no longer hold, though the clock has not moved */
    bool in_place;  /* a thread that may be about to run would see a descriptor being taken */
};

static bool is_doubtful(const struct thread *thread, const struct inquiry *inquiry)
{
    const struct watch *watch = &thread->watch;
    if (!inquiry->wanted(thread) || watch->seen == SEEN_RUNNING)
        return false;
    return inquiry->signalled || (watch->seen == SEEN_STILL && watch->since == stop_number &&
                                  !(inquiry->in_place && load_relaxed(&watch->restless)));
}

static void read_calls(void *inquiry)
{
    if (discovery_finds_emulator())
        blind_until = UINT64_MAX;
    for_each_thread (thread)
        if (stop_number >= blind_until && is_doubtful(thread, inquiry))
            read_call(thread);
}

/* A clock that stands still does not tell a blocked thread from one that waits for a processor. */
static void look(bool (*wanted)(const struct thread *), bool signalled)
{
    struct inquiry inquiry = {wanted, signalled, false};
    bool doubt = false;
    for_each_thread (thread) {
        if (!wanted(thread))
            continue;
        read_clock(thread);
        if (thread->watch.since == stop_number)
            thread_check_on(thread);
        doubt |= is_doubtful(thread, &inquiry);
        if (signalled && thread->watch.seen == SEEN_IN_CALL)
            thread->watch.seen = SEEN_STILL;
    }
    if (!doubt || stop_number < blind_until || sandbox_is_brokered())
        return;
    inquiry.in_place = !unseen_is_possible();
    int saved_errno = errno;
    unseen_run(read_calls, &inquiry);
    errno = saved_errno;
}

static bool is_worth_a_signal(const struct thread *thread)
{
    const struct watch *watch = &thread->watch;
    uint32_t state = load_relaxed(&thread->state);
    if (watch->seen == SEEN_RUNNING)
        return true;
    if (state & THREAD_REQUESTED) /* and has not been able to take it */
        return atomic_load(&thread->unqueued) && watch->since == stop_number;
    if ((state & THREAD_WAITING) && thread->waits_in->kind == GATED_FINISHING)
        return watch->keeps_time && curiosity >= CURIOUS_OF_OLD;

    bool anew = watch->since == stop_number, restless = load_relaxed(&watch->restless);
    bool pressed = curiosity >= CURIOUS_OF_OLD && last_curiosity >= CURIOUS_OF_OLD;
    bool expected = stop_number < expect_wakers_until;
    if (curiosity == CURIOUS_OF_ALL)
        return true;
    if (watch->seen == SEEN_STILL)
        return restless || (anew && (pressed || watch->wakes >= MOST_WAKES_UNSEEN));
    switch (interruption_foresee(&watch->call)) {
    case DISTURBS_NOTHING:
        return true;
    case DISTURBS_SLEEP:
        return curiosity >= (anew ? CURIOUS_OF_NEW : CURIOUS_OF_OLD) ||
               (anew && (restless || expected));
    default:
        return anew && (pressed || watch->wakes >= MOST_WAKES_IN_CALL ||
                        (restless && curiosity >= CURIOUS_OF_NEW));
    }
}

uint64_t blocked_next_stop(enum curiosity wanted)
{
    last_curiosity = curiosity;
    curiosity = wanted;
    return ++stop_number;
}

void blocked_judge(bool (*wanted)(const struct thread *))
{
    look(wanted, false);
    bool spoilt = false;
    for_each_thread (thread) {
        if (!wanted(thread))
            continue;
        thread->watch.left_alone = !is_worth_a_signal(thread);
        spoilt |= thread->watch.left_alone && thread->watch.since == stop_number;
    }
    if (spoilt)
        expect_wakers_until = stop_number + RECENT_STOPS;
}

static bool is_excused(const struct watch *watch, enum excuse excuse)
{
    if (watch->seen == SEEN_IN_CALL)
        return excuse >= EXCUSE_BLOCKED || interruption_foresee(&watch->call) != DISTURBS_NOTHING;
    return watch->seen == SEEN_STILL && excuse == EXCUSE_STILL;
}

void blocked_excuse(bool (*wanted)(const struct thread *), enum excuse excuse)
{
    look(wanted, true);
    for_each_thread (thread)
        if (wanted(thread))
            thread->watch.left_alone = is_excused(&thread->watch, excuse);
}
