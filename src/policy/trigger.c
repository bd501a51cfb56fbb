#include "policy/trigger.h"

#include "audit/history.h"
#include "audit/observer.h"
#include "base/stats.h"
#include "base/sys.h"
#include "heap/usage.h"
#include "os/budget.h"
#include "os/own_thread.h"
#include "os/process.h"
#include "policy/payoff.h"

/* However small the heap, a stop costs something, and more so when it holds up several busy
 * threads. The trigger counts the heap as at least this, times the square of their number.
 * Threads beyond the number of processors would have been waiting anyway. */
#define LEAST_HEAP_BYTES (16 * MIB)
enum { ASSUMED_PROCESSORS = 2, MOST_BUSY_THREADS = 4 };

/* Audits come early, from a share of the limit on, while they have taken less than one part in so
 * many of the recent time. */
enum { EARLY_LIMIT_SHARE = 4, EARLY_TIME_SHARE = 16 };
#define RECENT_NS (1 * NS_PER_S)

#define LEAST_EPOCH_BYTES (4 * MIB)
#define MOST_EPOCH_BYTES (32 * MIB)
enum { EPOCHS_PER_LIMIT = 32, EPOCHS_UNTIL_OVERDUE = 6 };

/* Addresses without pages are cheap, unless RLIMIT_AS is in force. */
#define UNMAPPED_BUDGET_BYTES (16 * GIB)
enum { UNMAPPED_PER_WORK = 16, ADDRESS_LIMIT_SHARE = 16, REVOKED_PER_AUDIT = 2048 };
#define ADDRESS_LIMIT_RECHECK_BYTES (16 * MIB)

enum { ASSUMED_BYTES_PER_US = 12000, LEAST_BYTES_PER_US = 8000, MOST_BYTES_PER_US = 32000 };
enum { MOST_BARE_STOP_US = 15000 }; /* so that one slow stop changes little */
#define TIMED_FROM_BYTES (16 * MIB)
enum { INLINE_BUDGET_SHARE = 3, SCAN_PER_BARE_STOP = 4 };
#define STOP_COST_BYTES (256 * KIB) /* as much could be scanned while one thread is stopped */

/* After a failure, the next try waits for this much more, doubled each time up to a point. */
#define FIRST_PENALTY_BYTES (1 * MIB)
#define MOST_PENALTY_BYTES (32 * MIB)

/* Positions in one of the totals of freed bytes. */
struct backlog {
    _Atomic size_t started; /* the total when the last audit started */
    _Atomic size_t ended;   /* the same, for the last one that has ended */
    _Atomic size_t old;     /* what young or failed audits have left behind */
};

static struct backlog resident, unmapped;
static _Atomic size_t held_resident, root_bytes, penalty_bytes, last_work_bytes, last_live_bytes;
static _Atomic size_t bytes_per_us = ASSUMED_BYTES_PER_US;
static _Atomic size_t bare_stop_us; /* a pause without its scan */
static _Atomic size_t revoked_after_audit;
static _Atomic uint64_t next_early_ns;
static _Atomic unsigned audit_number = 1, busy_now, busy_threads = 1, stopped_threads;
static _Atomic unsigned processors = ASSUMED_PROCESSORS;
static _Atomic bool runs_concurrently = true;

static bool many_newly_revoked(void)
{
    return budget_spent(ON_REVOKED) > load_relaxed(&revoked_after_audit) + REVOKED_PER_AUDIT;
}

static size_t since_start(const struct backlog *backlog, const _Atomic size_t *total)
{
    return excess(load_relaxed(total), load_relaxed(&backlog->started));
}

static size_t since_end(const struct backlog *backlog, const _Atomic size_t *total)
{
    return excess(load_relaxed(total), load_relaxed(&backlog->ended));
}

size_t trigger_unaudited_bytes(void)
{
    return since_end(&resident, &usage.freed_resident) + load_relaxed(&resident.old);
}

size_t trigger_work_bytes(void)
{
    return excess(load_relaxed(&last_work_bytes) + usage_live_bytes(),
                  load_relaxed(&last_live_bytes));
}

size_t trigger_stopped_threads(void)
{
    return load_relaxed(&stopped_threads);
}

static void count_as_busy(void)
{
    static THREAD_LOCAL unsigned counted_for;
    if (unlikely(counted_for != load_relaxed(&audit_number)) && !own_thread_is_caller()) {
        counted_for = load_relaxed(&audit_number);
        add_relaxed(&busy_now, 1);
    }
}

/* The paper's trigger, with the roots counted as heap. */
static size_t limit_bytes(void)
{
    size_t busy = min_size(load_relaxed(&busy_threads), load_relaxed(&processors));
    size_t heap = usage_heap_bytes() + load_relaxed(&root_bytes);
    if (!option(discount))
        heap += load_relaxed(&usage.unmapped);
    heap = max_size(heap, LEAST_HEAP_BYTES * busy * busy);
    return max_size(heap / option(ratio), option(floor));
}

static size_t unmapped_budget(void)
{
    static _Atomic size_t asked_at, address_limit = SIZE_MAX;
    size_t total = load_relaxed(&usage.freed_unmapped);
    if (total - load_relaxed(&asked_at) >= ADDRESS_LIMIT_RECHECK_BYTES) {
        store_relaxed(&asked_at, total);
        store_relaxed(&address_limit, process_address_limit());
    }
    size_t budget = max_size(UNMAPPED_BUDGET_BYTES, trigger_work_bytes() * UNMAPPED_PER_WORK);
    return min_size(min_size(budget, large_zone.capacity / ADDRESS_LIMIT_SHARE),
                    load_relaxed(&address_limit) / ADDRESS_LIMIT_SHARE);
}

/* The limit grows with the quarantine: at the default ratio, twice the limit would be as much again
 * as the live heap. */
static size_t desperate_bytes(size_t limit)
{
    return limit + limit / 2;
}

static enum urgency grade(size_t bytes, size_t due, size_t overdue, size_t desperate)
{
    if (bytes > desperate)
        return URGENCY_DESPERATE;
    if (bytes > overdue)
        return URGENCY_OVERDUE;
    return bytes > due ? URGENCY_DUE : URGENCY_NONE;
}

static enum urgency unmapped_urgency(void)
{
    size_t bytes = since_end(&unmapped, &usage.freed_unmapped) + load_relaxed(&unmapped.old);
    if (!bytes)
        return URGENCY_NONE;
    size_t budget = unmapped_budget();
    enum urgency urgency = grade(bytes, budget, 2 * budget, 2 * budget);
    return urgency == URGENCY_NONE && many_newly_revoked() ? URGENCY_DUE : urgency;
}

bool trigger_prefers_young(void)
{
    return history_is_whole() && payoff_favours_young() && !many_newly_revoked() &&
           load_relaxed(&resident.old) < limit_bytes() / 2 &&
           load_relaxed(&unmapped.old) < unmapped_budget() / 2;
}

/* The program goes on freeing during a concurrent audit, which therefore starts at half the limit.
 * Young audits keep the quarantine far smaller, so the full audit that prepares them
 * starts early. */
static enum urgency concurrent_urgency(size_t bytes, size_t limit)
{
    if (!payoff_favours_young())
        return grade(bytes, limit / 2, limit, desperate_bytes(limit));
    if (!history_is_whole() || !stat_get(concurrent_audits))
        return grade(bytes, limit / 8, limit / 4, desperate_bytes(limit));
    if (!trigger_prefers_young())
        return grade(bytes, 0, limit, desperate_bytes(limit));
    size_t epoch = min_size(
        clamp_size(limit / EPOCHS_PER_LIMIT, LEAST_EPOCH_BYTES, MOST_EPOCH_BYTES), limit / 2);
    return grade(excess(bytes, load_relaxed(&resident.old)), epoch,
                 min_size(EPOCHS_UNTIL_OVERDUE * epoch, limit), desperate_bytes(limit));
}

static bool early_audit_pays(size_t bytes, size_t limit)
{
    return option(early) && bytes > max_size(limit / EARLY_LIMIT_SHARE, option(floor)) &&
           now_ns() >= load_relaxed(&next_early_ns);
}

static bool will_run_concurrently(void)
{
    return load_relaxed(&runs_concurrently) && trigger_mode() == AUDIT_CONCURRENT;
}

enum urgency trigger_urgency(bool growing)
{
    count_as_busy();
    size_t limit = limit_bytes(), bytes = trigger_unaudited_bytes();
    size_t fresh = since_start(&resident, &usage.freed_resident) +
                   since_start(&unmapped, &usage.freed_unmapped);
    if (fresh < load_relaxed(&penalty_bytes))
        return URGENCY_NONE;
    if (!option(discount))
        bytes += load_relaxed(&held_resident) + load_relaxed(&usage.unmapped);

    enum urgency urgency = URGENCY_NONE;
    if (bytes > option(floor) && will_run_concurrently())
        urgency = concurrent_urgency(bytes, limit);
    else if (bytes > limit || (growing && early_audit_pays(bytes, limit)))
        urgency = grade(bytes, 0, desperate_bytes(limit), desperate_bytes(limit));
    urgency = (enum urgency)max_size(urgency, unmapped_urgency());

    /* Waiting for audits that fail would bound nothing. */
    return load_relaxed(&penalty_bytes) ? (enum urgency)min_size(urgency, URGENCY_DUE) : urgency;
}

enum audit_mode trigger_mode(void)
{
    if (observer.wrap_kernel)
        return AUDIT_INLINE;
    if (option(audit) != AUDIT_AUTO)
        return (enum audit_mode)option(audit);
    if (option(young) == YOUNG_ALWAYS)
        return AUDIT_CONCURRENT;
    size_t budget_bytes = option(pause_ms) * 1000 * load_relaxed(&bytes_per_us);
    size_t work = trigger_work_bytes();

    /* Tracking writes costs faults and huge pages, so stay in the stop while two markers can. */
    if (work + trigger_stopped_threads() * STOP_COST_BYTES <= budget_bytes / INLINE_BUDGET_SHARE)
        return AUDIT_INLINE;

    /* Nor does it pay where the stop is long whatever it reads, as among many busy threads. */
    size_t stop_bytes =
        option(pause_ms) ? load_relaxed(&bare_stop_us) * load_relaxed(&bytes_per_us) : 0;
    return work <= max_size(budget_bytes + budget_bytes / 2, stop_bytes * SCAN_PER_BARE_STOP)
               ? AUDIT_PARALLEL
               : AUDIT_CONCURRENT;
}

void trigger_note_concurrency(bool concurrent)
{
    store_relaxed(&runs_concurrently, concurrent);
}

bool trigger_depends_on_processors(void)
{
    return load_relaxed(&busy_threads) > ASSUMED_PROCESSORS;
}

void trigger_note_processors(unsigned count)
{
    store_relaxed(&processors, (unsigned)max_size(count, ASSUMED_PROCESSORS));
}

void trigger_note_start(void)
{
    store_relaxed(&resident.started, load_relaxed(&usage.freed_resident));
    store_relaxed(&unmapped.started, load_relaxed(&usage.freed_unmapped));
}

static void settle(struct backlog *backlog, bool all_considered, size_t released)
{
    size_t started = load_relaxed(&backlog->started);
    size_t waiting = load_relaxed(&backlog->old) + (started - load_relaxed(&backlog->ended));
    store_relaxed(&backlog->ended, started);
    store_relaxed(&backlog->old, all_considered ? 0 : excess(waiting, released));
}

static void learn_from_full_audit(const struct audit *audit)
{
    store_relaxed(&revoked_after_audit, budget_spent(ON_REVOKED));
    store_relaxed(&held_resident, audit->verdict.held_bytes - audit->verdict.held_unmapped_bytes);
    store_relaxed(&root_bytes, audit->root_bytes);
    store_relaxed(&last_work_bytes, audit->scanned_bytes + audit->skipped_bytes);
    store_relaxed(&last_live_bytes, usage_live_bytes());
    if (audit->mode != AUDIT_CONCURRENT) {
        size_t measured = excess(audit->pause_ns / NS_PER_US, audit->scan_us);
        store_relaxed(&bare_stop_us,
                      (3 * load_relaxed(&bare_stop_us) + min_size(measured, MOST_BARE_STOP_US)) /
                          4);
    }
    if (audit->mode == AUDIT_INLINE && audit->scanned_bytes >= TIMED_FROM_BYTES) {
        size_t measured = audit->scanned_bytes / (audit->scan_us + 1);
        measured = clamp_size(measured, LEAST_BYTES_PER_US, MOST_BYTES_PER_US);
        store_relaxed(&bytes_per_us, (3 * load_relaxed(&bytes_per_us) + measured) / 4);
    }
}

void trigger_note_end(const struct audit *audit)
{
    const struct verdict *verdict = &audit->verdict;
    bool whole = !audit->failure && !audit->young;
    settle(&resident, whole, verdict->unreached_bytes - verdict->unreached_unmapped_bytes);
    settle(&unmapped, whole, verdict->unreached_unmapped_bytes);
    if (whole)
        learn_from_full_audit(audit);

    /* Threads that came and went were never busy at the same time. */
    store_relaxed(&busy_threads,
                  (unsigned)clamp_size(min_size(atomic_exchange(&busy_now, 0), audit->threads), 1,
                                       MOST_BUSY_THREADS));
    store_relaxed(&stopped_threads, (unsigned)excess(audit->threads, 1));
    add_relaxed(&audit_number, 1);

    size_t penalty =
        clamp_size(2 * load_relaxed(&penalty_bytes), FIRST_PENALTY_BYTES, MOST_PENALTY_BYTES);
    store_relaxed(&penalty_bytes, audit->failure ? penalty : 0);
    uint64_t paid_until =
        clamp_size(load_relaxed(&next_early_ns), excess(audit->began_ns, RECENT_NS),
                   audit->began_ns + RECENT_NS);
    store_relaxed(&next_early_ns, paid_until + audit->duration_ns * EARLY_TIME_SHARE);
}
