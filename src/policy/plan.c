#include "policy/plan.h"

#include "base/options.h"
#include "policy/budget.h"

/* However small the heap, a stop costs something, and more so when it holds up several busy
 * threads. The limit counts the heap as at least this, times the square of their number. Each
 * thread beyond a few adds a budget like theirs, as far as the measured stop calls for it. */
#define LEAST_HEAP_BYTES (16 * MIB)

/* New frees never exceed the heap that they are part of, so at ratio=1 this is the limit: so many
 * times the rest of it. */
enum { MOST_TIMES_THE_REST = 4 };

/* Shares of the limit at which an audit is due: if it may spare the heap from growing, if the
 * program goes on freeing meanwhile, and if it opens the way for young audits. */
enum { EARLY_SHARE = 8, CONCURRENT_SHARE = 2, PREPARING_SHARE = 8 };

/* A shorter epoch would not pay for its stop, and a longer one leaves the processor's caches. */
#define LEAST_EPOCH_BYTES (4 * MIB)
#define MOST_EPOCH_BYTES (32 * MIB)
enum { EPOCHS_PER_LIMIT = 32, EPOCHS_UNTIL_OVERDUE = 6 };

/* Addresses without pages are cheap, unless RLIMIT_AS is in force. */
#define UNMAPPED_BUDGET_BYTES (16 * GIB)
enum { UNMAPPED_PER_WORK = 16, ADDRESS_SHARE = 16, SEALED_PER_AUDIT = 2048 };

/* Of what can be scanned in pause_ms. The last round leaves the stop scattered pages to read. */
enum { LAST_ROUND_SHARE = 12 };
enum { SCAN_PER_BARE_STOP = 4, MOST_CANCELLATIONS = 2 };
enum { MOST_ROUNDS = 8 }; /* what has not shrunk by then is being written as fast as it is read */

#define WORTH_WAKING_BYTES (4 * MIB)
enum { CROWD_OF_THREADS = 8 }; /* among which one more is worth starting as soon as waking */

/* A quiet program is audited if that may return this much, and this share of what it must read. */
#define WORTH_AN_AUDIT_BYTES (2 * MIB)
enum { WORTH_AN_AUDIT_SHARE = 64 };

/* Shares of what an audit must read, in a program that asks for its memory to be given back. */
enum { WORTH_TRIMMING_SHARE = 16, NEGLIGIBLE_SHARE = 1024 };

static size_t waiting(const struct backlog *backlog, size_t total)
{
    return excess(total, backlog->audited) + backlog->old;
}

size_t policy_unaudited_bytes(const struct lessons *lessons, const struct facts *facts)
{
    return waiting(&lessons->resident, facts->freed_resident);
}

/* About how many bytes a full audit would read. */
static size_t work_bytes(const struct lessons *lessons, const struct facts *facts)
{
    return excess(lessons->work_bytes + facts->live_bytes, lessons->live_bytes);
}

/* The paper's trigger, with the fixed costs counted as heap. */
static size_t limit_bytes(const struct lessons *lessons, const struct facts *facts)
{
    size_t busy = policy_busy_threads(lessons, facts), few = min_size(busy, FEW_THREADS);
    size_t heap = facts->heap_bytes + lessons->fixed_bytes;
    size_t rest = excess(heap, policy_unaudited_bytes(lessons, facts));
    heap = min_size(heap + (facts->discount ? 0 : facts->unmapped_bytes),
                    facts->ratio > 1 ? SIZE_MAX : rest * MOST_TIMES_THE_REST);

    size_t limit = max_size(heap, LEAST_HEAP_BYTES * few * few) / facts->ratio;
    limit = max_size(
        limit, min_size(lessons->bytes_per_stop, LEAST_HEAP_BYTES * few * busy / facts->ratio));
    return max_size(min_size(limit, policy_shares(lessons, facts).quarantine_bytes), facts->floor);
}

static size_t unmapped_budget(const struct lessons *lessons, const struct facts *facts)
{
    return min_size(max_size(UNMAPPED_BUDGET_BYTES, work_bytes(lessons, facts) * UNMAPPED_PER_WORK),
                    facts->address_bytes / ADDRESS_SHARE);
}

static enum urgency grade(size_t bytes, size_t due, size_t overdue, size_t desperate)
{
    if (bytes > desperate)
        return URGENCY_DESPERATE;
    if (bytes > overdue)
        return URGENCY_OVERDUE;
    return bytes > due ? URGENCY_DUE : URGENCY_NONE;
}

static enum audit_mode wanted_mode(const struct lessons *lessons, const struct facts *facts)
{
    if (facts->audit != AUDIT_AUTO)
        return (enum audit_mode)facts->audit;
    if (facts->young == YOUNG_ALWAYS)
        return AUDIT_CONCURRENT;
    size_t budget = facts->pause_ms * 1000 * lessons->bytes_per_us;
    size_t work = work_bytes(lessons, facts);

    /* Markers shorten the pause more than the run. They share the memory's speed, and their threads
     * make every lock and every change of pages dearer in a program that had none. */
    if (work + SCANNABLE_IN(lessons->signalled_threads * (size_t)COST_THREAD_STOPPED) <= budget)
        return AUDIT_INLINE;

    if (lessons->concurrency.resting && policy_may_decline_concurrency(facts))
        return AUDIT_PARALLEL;

    /* Tracking writes costs faults and huge pages, so stay in the stop while two markers can. Nor
     * does it pay where the stop is long whatever it reads, as among many busy threads. */
    size_t bare_stop = facts->pause_ms ? lessons->bare_stop_us * lessons->bytes_per_us : 0;
    return work <= max_size(budget + budget / 2, bare_stop * SCAN_PER_BARE_STOP) ? AUDIT_PARALLEL
                                                                                 : AUDIT_CONCURRENT;
}

static enum urgency concurrent_urgency(const struct lessons *lessons, const struct facts *facts,
                                       struct plan plan, size_t bytes, size_t limit,
                                       size_t desperate)
{
    if (plan.snapshot || !policy_favours_young(lessons, facts))
        return grade(bytes, limit / CONCURRENT_SHARE, limit, desperate);
    /* However large the heap, as in a forked worker, no more piles up than in a long epoch. */
    size_t preparing = min_size(limit / PREPARING_SHARE, MOST_EPOCH_BYTES / 2);
    if (!facts->history_whole || !lessons->has_tracked)
        return grade(bytes, preparing, 2 * preparing, desperate);
    if (!plan.young)
        return grade(bytes, 0, limit, desperate);
    size_t epoch = clamp_size(limit / EPOCHS_PER_LIMIT, LEAST_EPOCH_BYTES, MOST_EPOCH_BYTES);
    epoch = min_size(epoch, limit / CONCURRENT_SHARE);
    return grade(excess(bytes, lessons->resident.old), epoch,
                 min_size(EPOCHS_UNTIL_OVERDUE * epoch, limit), desperate);
}

/* The square-root rule: the share of the time that audits take, and the share of the memory that
 * waits for them, have their least weighted sum where the two are equal. */
static bool is_worth_auditing(const struct lessons *lessons, const struct facts *facts,
                              size_t bytes)
{
    size_t resident = facts->heap_bytes + lessons->fixed_bytes;
    size_t waited_us = excess(facts->time_ns, lessons->last_audit_ns) / NS_PER_US;
    return (unsigned __int128)bytes * waited_us >=
           (unsigned __int128)resident * lessons->audit_us * MEMORY_PER_TIME;
}

/* In a heap that was lately larger, what retired memory leaves behind costs the peak nothing. */
static size_t free_bookkeeping(const struct lessons *lessons, const struct facts *facts)
{
    size_t room = min_size(excess(lessons->most_live_bytes, facts->live_bytes),
                           facts->live_bytes + lessons->fixed_bytes);
    room = min_size(room / facts->ratio, policy_shares(lessons, facts).quarantine_bytes / 2);
    return min_size(excess(facts->bookkeeping, lessons->bookkeeping), room);
}

static enum urgency resident_urgency(const struct lessons *lessons, const struct facts *facts,
                                     struct plan plan, size_t limit)
{
    size_t bytes = excess(policy_unaudited_bytes(lessons, facts), free_bookkeeping(lessons, facts));
    size_t at_stake = bytes + lessons->held_resident; /* most stale pointers soon go */
    if (!facts->discount)
        bytes = at_stake + facts->unmapped_bytes;
    if (bytes <= facts->floor)
        return URGENCY_NONE;

    /* The limit grows with the quarantine: at the default ratio, twice the limit would be as much
     * again as the live heap. */
    size_t desperate = limit + limit / 2;
    bool early = facts->growing && facts->early && is_worth_auditing(lessons, facts, at_stake);
    if (!plan.rounds)
        return grade(bytes, early ? limit / EARLY_SHARE : limit, desperate, desperate);

    /* A program that is taking its heap apart has no use for what an audit would release, and
     * writes to every page that it would arm. The audit waits until it grows again or goes quiet.
     * What it has grown back counts in full, or it could outrun that audit. */
    enum urgency least = URGENCY_NONE;
    if (facts->discount && facts->young != YOUNG_ALWAYS &&
        facts->shrunk_bytes > limit / PREPARING_SHARE / 2) {
        if (facts->growing && bytes > limit / CONCURRENT_SHARE)
            least = URGENCY_DUE;
        bytes = excess(bytes, facts->shrunk_bytes);
    }
    enum urgency urgency = concurrent_urgency(lessons, facts, plan, bytes, limit, desperate);
    return urgency > least ? urgency : least;
}

struct plan policy_plan(const struct lessons *lessons, const struct facts *facts)
{
    enum audit_mode mode = wanted_mode(lessons, facts);
    size_t limit = limit_bytes(lessons, facts), budget = unmapped_budget(lessons, facts);
    bool wants_mappings = facts->sealed_blocks > lessons->sealed_blocks + SEALED_PER_AUDIT;
    struct plan plan = {.markers = mode == AUDIT_INLINE ? 1 : (unsigned)facts->markers};

    /* A program that keeps ending our threads would never see a concurrent audit finish. */
    bool concurrent = mode == AUDIT_CONCURRENT && lessons->cancellations < MOST_CANCELLATIONS &&
                      !lessons->repair.resting;

    /* Any page may come to exist twice while a snapshot lasts. */
    bool has_room = facts->memory_bytes / 2 >= facts->heap_bytes;
    if (concurrent && !facts->tracker && facts->snapshots && has_room) {
        plan.rounds = 1;
        plan.snapshot = true;
    } else if (concurrent && facts->tracker) {
        plan.rounds = MOST_ROUNDS;
        plan.last_round_bytes =
            SCANNABLE_IN(max_size(facts->pause_ms, 1) * NS_PER_MS) / LAST_ROUND_SHARE;
        plan.young = facts->history_whole && policy_favours_young(lessons, facts) &&
                     !facts->asked && !wants_mappings &&
                     lessons->resident.old < limit / CONCURRENT_SHARE &&
                     lessons->unmapped.old < budget / CONCURRENT_SHARE;
    }
    size_t unmapped = waiting(&lessons->unmapped, facts->freed_unmapped);
    size_t urgency = grade(unmapped, wants_mappings ? 0 : budget, 2 * budget, 2 * budget);
    plan.binds_all = urgency > URGENCY_DUE;
    urgency = max_size(urgency, resident_urgency(lessons, facts, plan, limit));

    /* Waiting for audits that fail would bound nothing. */
    size_t fresh = excess(facts->freed_resident + facts->freed_unmapped,
                          lessons->resident.audited + lessons->unmapped.audited);
    if (lessons->penalty_bytes)
        urgency = min_size(urgency, fresh < lessons->penalty_bytes ? URGENCY_NONE : URGENCY_DUE);
    plan.urgency = (enum urgency)max_size(urgency, facts->asked ? URGENCY_DUE : URGENCY_NONE);
    return plan;
}

enum idle_care policy_idle_care(const struct lessons *lessons, const struct facts *facts)
{
    size_t unused = facts->idle_bytes + policy_unaudited_bytes(lessons, facts);
    if (unused < WORTH_WAKING_BYTES)
        return IDLE_NEEDS_NOTHING;
    return unused >= MOST_UNATTENDED_BYTES || lessons->other_threads >= CROWD_OF_THREADS
               ? IDLE_WORTH_A_THREAD
               : IDLE_WORTH_WAKING;
}

bool policy_audits_when_quiet(const struct lessons *lessons, const struct facts *facts)
{
    return policy_unaudited_bytes(lessons, facts) >=
           max_size(WORTH_AN_AUDIT_BYTES, work_bytes(lessons, facts) / WORTH_AN_AUDIT_SHARE);
}

bool policy_trims_thoroughly(const struct lessons *lessons, const struct facts *facts,
                             uint64_t rested_ns, size_t freed_since)
{
    return facts->time_ns >= rested_ns ||
           freed_since >=
               max_size(WORTH_WAKING_BYTES, work_bytes(lessons, facts) / WORTH_TRIMMING_SHARE);
}

bool policy_audits_to_trim(const struct lessons *lessons, const struct facts *facts)
{
    return policy_unaudited_bytes(lessons, facts) + lessons->held_resident + facts->unmapped_bytes >
           work_bytes(lessons, facts) / NEGLIGIBLE_SHARE;
}

bool policy_makes_room(size_t size, size_t gained_bytes, bool rested)
{
    enum { SHARE_THAT_MATTERS = 16 };
    return rested || !size || gained_bytes > size / SHARE_THAT_MATTERS;
}
