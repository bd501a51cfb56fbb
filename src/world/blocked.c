#include "world/blocked.h"

#include "base/sys.h"
#include "os/process.h"
#include "os/sandbox.h"
#include "os/unseen.h"
#include "world/discovery.h"
#include "world/gate.h"
#include "world/interruption.h"

/* A thread that is left alone wastes the audit if it has only just gone to sleep, or if it wakes.
 * For so many stops, one such audit makes us expect more. After two, any call is worth a signal.
 * A /proc that has failed is not tried again for as long. */
enum { RECENT_STOPS = 16, HARRIED_STOPS = 64 };

#define ANSWERS_WITHIN_NS (20 * NS_PER_MS) /* of a thread's own processor time */

static struct waste {
    uint64_t expected_until, harried_until;
} by_sleepers, by_wakers;

static uint64_t stop_number, blind_until;
static enum curiosity curiosity, last_curiosity;

static void note_waste(struct waste *waste)
{
    if (waste->expected_until == stop_number + RECENT_STOPS)
        return;
    if (stop_number < waste->expected_until)
        waste->harried_until = stop_number + HARRIED_STOPS;
    waste->expected_until = stop_number + RECENT_STOPS;
}

/* 0 only if it cannot be read: a hypervisor may have stolen all the time that a new thread had. */
static uint64_t processor_time(pid_t id)
{
    struct timespec time = {0};
    bool readable = sys(clock_gettime, sys_thread_clock(id), &time) == 0;
    return (uint64_t)time.tv_sec * NS_PER_S + (uint64_t)time.tv_nsec + readable;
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

static bool is_unmoved(const struct thread *thread)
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
    store_relaxed(&watch->restless, true);
}

/* A thread that has not taken our signal has not been back in the program since it was sent. */
static bool has_second_witness(const struct thread *thread)
{
    return thread->watch.turns ||
           ((load_relaxed(&thread->state) & THREAD_REQUESTED) && !atomic_load(&thread->unqueued));
}

void blocked_note_request(struct thread *thread)
{
    struct watch *watch = &thread->watch;
    store_release(&watch->in_call, watch->seen == SEEN_IN_CALL && is_unmoved(thread));
    if (!watch->turns) /* the signal vouches only for what follows it */
        watch->since = stop_number;
    if (!(load_relaxed(&thread->state) & THREAD_REQUESTED))
        watch->signalled_at_ns = watch->clock_ns;
}

bool blocked_ignores_request(const struct thread *thread)
{
    return (load_relaxed(&thread->state) & THREAD_REQUESTED) && !atomic_load(&thread->unqueued) &&
           processor_time(thread->id) > thread->watch.signalled_at_ns + ANSWERS_WITHIN_NS;
}

static void read_clock(struct thread *thread)
{
    struct watch *watch = &thread->watch;
    uint64_t clock = clocks_are_exact() ? processor_time(thread->id) : 0;
    if (clock && clock == watch->clock_ns && watch->seen != SEEN_RUNNING &&
        has_second_witness(thread))
        return;
    if (clock && clock < watch->clock_ns) /* the id has gone to a new thread, which owes nothing */
        atomic_fetch_and(&thread->state, THREAD_HELD | THREAD_WAITING | THREAD_PARKED);
    watch->clock_ns = clock;
    watch->since = stop_number;
    watch->since_ns = now_ns();
    watch->seen = SEEN_STILL;
    watch->channel = CHANNEL_NONE;
    watch->turns = 0;
    store_relaxed(&watch->in_call, false);
    if (!is_unmoved(thread))
        note_running(watch);
    if (!clock || thread->id == process_id()) /* any other has a clock only while it lives */
        thread_check_on(thread);
}

/* The count comes first: if the thread is blocked after that, it cannot run without raising it. */
static void take_witness(struct thread *thread)
{
    struct watch *watch = &thread->watch;
    uint64_t turns = witness_turns(thread->id);
    watch->channel = witness_channel(thread->id);
    bool blocked = watch->seen == SEEN_IN_CALL
                       ? witness_call(thread->id, &(struct system_call){0}) == SIGHT_BLOCKED
                       : watch->channel != CHANNEL_NONE;
    if (blocked && !watch->turns)
        watch->turns = turns;
    if (!turns && watch->seen != SEEN_IN_CALL && is_unmoved(thread))
        blind_until = stop_number + RECENT_STOPS;
}

static void read_call(struct thread *thread)
{
    struct watch *watch = &thread->watch;
    enum sight sight =
        discovery_finds_emulator() ? SIGHT_HIDDEN : witness_call(thread->id, &watch->call);
    if (sight == SIGHT_RUNNING || !is_unmoved(thread)) {
        note_running(watch);
        return;
    }
    if (sight == SIGHT_BLOCKED) {
        watch->seen = SEEN_IN_CALL;
        thread->inert = !watch->call.ip && discovery_finds_inert(thread->id);
    }
    take_witness(thread);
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

static enum disturbance foresee(const struct watch *watch)
{
    return interruption_foresee(watch->seen == SEEN_IN_CALL ? &watch->call : NULL, watch->channel);
}

static bool is_worth_a_signal(const struct thread *thread)
{
    const struct watch *watch = &thread->watch;
    uint32_t state = load_relaxed(&thread->state);
    if (watch->seen == SEEN_RUNNING)
        return true;
    if (state & THREAD_REQUESTED) /* and has not been able to take it */
        return atomic_load(&thread->unqueued) && watch->since == stop_number;
    if (!watch->turns)
        return true;
    if ((state & THREAD_WAITING) && thread->waits_in->kind == GATED_FINISHING)
        return watch->keeps_time && curiosity >= CURIOUS_OF_OLD;
    if (curiosity == CURIOUS_OF_ALL)
        return true;

    bool anew = watch->since == stop_number, restless = load_relaxed(&watch->restless);
    bool pressed = curiosity >= CURIOUS_OF_OLD && last_curiosity >= CURIOUS_OF_OLD;
    if (stop_number < by_wakers.harried_until || (anew && stop_number < by_sleepers.harried_until))
        return true;
    switch (foresee(watch)) {
    case DISTURBS_NOTHING:
    case DISTURBS_WAIT:
        return true;
    case DISTURBS_SLEEP:
        return curiosity >= (anew ? CURIOUS_OF_NEW : CURIOUS_OF_OLD) ||
               stop_number < by_wakers.expected_until ||
               (anew && (restless || stop_number < by_sleepers.expected_until));
    default:
        return anew && (pressed ||
                        (restless && (curiosity >= CURIOUS_OF_NEW || watch->seen == SEEN_STILL)));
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
        note_waste(&by_sleepers);
}

static bool is_excused(const struct watch *watch, enum excuse excuse)
{
    if (watch->seen == SEEN_IN_CALL)
        return excuse >= EXCUSE_BLOCKED || foresee(watch) != DISTURBS_NOTHING;
    return watch->seen == SEEN_STILL && excuse == EXCUSE_STILL;
}

void blocked_excuse(bool (*wanted)(const struct thread *), enum excuse excuse)
{
    look(wanted, true);
    for_each_thread (thread)
        if (wanted(thread))
            thread->watch.left_alone = is_excused(&thread->watch, excuse);
}

struct verification {
    bool (*wanted)(const struct thread *);
    bool moved;
};

static bool has_not_run(const struct thread *thread)
{
    if (!is_unmoved(thread))
        return false;
    if (!thread->watch.turns)
        return atomic_load(&thread->state) & (THREAD_REQUESTED | THREAD_PARKED);
    return !sandbox_is_brokered() && witness_turns(thread->id) == thread->watch.turns;
}

static void verify_each(void *argument)
{
    struct verification *verification = argument;
    for_each_thread (thread) {
        if (!verification->wanted(thread) || has_not_run(thread))
            continue;
        thread->watch.clock_ns = 0; /* so that the next look starts afresh */
        verification->moved = true;
    }
}

bool blocked_verify(bool (*wanted)(const struct thread *), bool exposed)
{
    struct verification verification = {wanted, false};
    int saved_errno = errno;
    if (exposed)
        unseen_run(verify_each, &verification);
    else
        verify_each(&verification);
    errno = saved_errno;
    if (verification.moved)
        note_waste(&by_wakers);
    return !verification.moved;
}
