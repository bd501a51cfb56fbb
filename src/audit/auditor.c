#include "audit/auditor.h"

#include "audit/cycle.h"
#include "audit/history.h"
#include "audit/mark.h"
#include "audit/situation.h"
#include "audit/snapshot.h"
#include "base/options.h"
#include "base/stats.h"
#include "base/sys.h"
#include "heap/heap.h"
#include "os/own_thread.h"
#include "os/work.h"
#include "world/tracker.h"

#include <limits.h>

/* A requested audit that takes longer than this to begin is being held up. */
#define BEGINNING_NS (10 * NS_PER_MS)

enum { WANT_AUDIT = 1, WANT_FULL_AUDIT = 2, WANT_TICKS = 4, WANT_END = 8, WANT_GROWTH_SEEN = 16 };

static _Atomic uint32_t wants, ready;
static _Atomic uint32_t progress; /* odd during an audit */
static _Atomic uint32_t last_success;
static _Atomic bool running, ticking;

static void want(uint32_t what)
{
    if (!(load_relaxed(&wants) & what) && !(atomic_fetch_or(&wants, what) & what))
        futex_wake(&wants, 1);
}

/* The lock's holder may be waiting for this thread to end. */
static bool lock_unless_ending(void)
{
    while (!(atomic_load(&wants) & WANT_END))
        if (work_begin(NS_PER_MS))
            return true;
    return false;
}

static void serve_request(void)
{
    uint32_t number = atomic_fetch_add(&progress, 1) + 1;
    uint32_t wanted =
        atomic_fetch_and(&wants, ~(uint32_t)(WANT_AUDIT | WANT_FULL_AUDIT | WANT_GROWTH_SEEN));
    bool full = wanted & WANT_FULL_AUDIT, growing = wanted & WANT_GROWTH_SEEN;
    struct audit audit;
    cycle_plan(&audit, growing, full);
    bool finished = audit.plan.urgency != URGENCY_NONE && cycle_run(&audit);
    if (audit.outcome.broke) {
        cycle_plan(&audit, growing, full);
        finished = cycle_run(&audit);
    }
    if (finished && full)
        atomic_store(&last_success, number);
    atomic_fetch_add(&progress, 1);
    futex_wake(&progress, INT_MAX);
}

static void tick(void)
{
    enum { SHRINKING_SHARE = 8 };
    static size_t freed_before, live_before;
    struct audit audit;
    cycle_plan(&audit, false, false);
    size_t freed = audit.facts.freed_resident + audit.facts.freed_unmapped;
    if (excess(freed, freed_before) < QUIET_BYTES) {
        store_relaxed(&ticking, false);
        audit.facts.history_whole = false; /* so that the audit is a full one */
        audit.plan = policy_plan(&lessons, &audit.facts);
        if (policy_audits_when_quiet(&lessons, &audit.facts))
            cycle_run(&audit);
        heap_trim();
    } else if (option(purge)) {
        heap_purge_long_idle(audit.facts.live_bytes < live_before - live_before / SHRINKING_SHARE);
    }
    situation_gather(&audit.facts);
    freed_before = audit.facts.freed_resident + audit.facts.freed_unmapped;
    live_before = audit.facts.live_bytes;
}

static void serve(void *unused)
{
    (void)unused;
    stats_count_waits(false);
    tracker_open();
    snapshot_open();
    store_release(&ready, 1);
    futex_wake(&ready, 1);

    uint64_t next_tick = now_ns() + IDLE_TICK_NS;
    for (uint32_t wanted; !((wanted = atomic_load(&wants)) & WANT_END);) {
        uint64_t until_tick = load_relaxed(&ticking) ? excess(next_tick, now_ns()) : FOREVER;
        if (wanted & WANT_TICKS) {
            store_relaxed(&ticking, true);
            atomic_fetch_and(&wants, ~(uint32_t)WANT_TICKS);
            next_tick = now_ns() + IDLE_TICK_NS;
        } else if (!wanted && until_tick) {
            futex_wait(&wants, 0, until_tick);
        } else if (lock_unless_ending()) {
            (until_tick ? serve_request : tick)();
            next_tick = until_tick ? next_tick : now_ns() + IDLE_TICK_NS;
            work_end();
        }
    }
    tracker_close(true);
    snapshot_close();
}

bool auditor_start(void)
{
    if (auditor_is_running())
        return true;
    atomic_store(&ready, 0);
    atomic_store(&wants, WANT_TICKS);
    if (!own_thread_start(OWN_THREAD_AUDITOR, "markus-audit", serve, NULL))
        return false;
    while (!load_acquire(&ready))
        futex_wait(&ready, 0, FOREVER);
    atomic_store(&running, true);
    return true;
}

static void note_ended(void)
{
    atomic_store(&running, false);
    history_forget();
    atomic_store(&progress, (atomic_load(&progress) | 1) + 1);
}

void auditor_end(void)
{
    if (auditor_is_running()) {
        want(WANT_END);
        own_thread_join(OWN_THREAD_AUDITOR);
    }
    note_ended();
    futex_wake(&progress, INT_MAX);
}

void auditor_forget(void)
{
    tracker_close(false);
    snapshot_close();
    atomic_store(&mark_waiters, 0);
    note_ended();
}

bool auditor_is_running(void)
{
    return atomic_load(&running);
}

uint32_t auditor_request(bool full, bool growing)
{
    if (growing) /* or the policy, asked again, would not know why the audit is due */
        atomic_fetch_or(&wants, WANT_GROWTH_SEEN);
    want(full ? WANT_FULL_AUDIT : WANT_AUDIT);
    return atomic_load(&progress);
}

bool auditor_has_served(uint32_t request, bool *finished)
{
    bool served = atomic_load(&progress) - request >= 2;
    *finished = (int32_t)(atomic_load(&last_success) - request) > 0;
    return served;
}

bool auditor_is_busy(void)
{
    return auditor_is_running() &&
           ((atomic_load(&wants) & (WANT_AUDIT | WANT_FULL_AUDIT)) || atomic_load(&progress) % 2);
}

bool auditor_await(uint64_t timeout_ns)
{
    uint32_t seen = atomic_load(&progress);
    if (!auditor_is_busy())
        return true;
    bool begun = seen % 2;
    add_relaxed(&mark_waits, 1);
    add_relaxed(&mark_waiters, 1);
    futex_wait(&progress, seen, begun ? timeout_ns : min_size(timeout_ns, BEGINNING_NS));
    add_relaxed(&mark_waiters, -1);
    return begun || atomic_load(&progress) != seen;
}

void auditor_wake(void)
{
    if (!load_relaxed(&ticking))
        want(WANT_TICKS);
}
