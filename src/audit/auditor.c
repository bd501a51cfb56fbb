#include "audit/auditor.h"

#include "audit/cycle.h"
#include "audit/history.h"
#include "audit/mark.h"
#include "base/stats.h"
#include "base/sys.h"
#include "heap/heap.h"
#include "os/own_thread.h"
#include "policy/trigger.h"
#include "world/tracker.h"

#include <limits.h>

/* A program is quiet if it frees less than this in a tick. */
#define TICK_NS (500 * NS_PER_MS)
#define QUIET_BYTES (1 * MIB)

/* A quiet program is audited if that may return this much, and this share of what it must read. */
#define WORTH_AN_AUDIT_BYTES (2 * MIB)
enum { WORTH_AN_AUDIT_SHARE = 64 };

/* A requested audit that takes longer than this to begin is being held up. */
#define BEGINNING_NS (10 * NS_PER_MS)

enum { WANT_AUDIT = 1, WANT_FULL_AUDIT = 2, WANT_TICKS = 4, WANT_END = 8 };

static _Atomic uint32_t wants, ready;
static _Atomic uint32_t progress; /* odd during an audit */
static _Atomic uint32_t last_success;
static _Atomic bool running, ticking;
static unsigned marker_count = 1;

static void want(uint32_t what)
{
    if (!(load_relaxed(&wants) & what) && !(atomic_fetch_or(&wants, what) & what))
        futex_wake(&wants, 1);
}

/* The lock's holder may be waiting for this thread to end. */
static bool lock_unless_ending(void)
{
    while (!(atomic_load(&wants) & WANT_END))
        if (lock_acquire_within(&audit_lock, NS_PER_MS))
            return true;
    return false;
}

static bool run_audit(enum audit_mode mode, bool young)
{
    if (mode == AUDIT_CONCURRENT && !tracker_is_open())
        mode = AUDIT_PARALLEL;
    if (mode == AUDIT_PARALLEL && marker_count == 1)
        mode = AUDIT_INLINE;
    return cycle_run((struct audit){.mode = mode,
                                    .young = young && mode == AUDIT_CONCURRENT,
                                    .markers = mode == AUDIT_INLINE ? 1 : marker_count,
                                    .patience_ns = USUAL_PATIENCE_NS});
}

static void serve_request(void)
{
    uint32_t number = atomic_fetch_add(&progress, 1) + 1;
    bool full =
        atomic_fetch_and(&wants, ~(uint32_t)(WANT_AUDIT | WANT_FULL_AUDIT)) & WANT_FULL_AUDIT;
    if (full || trigger_urgency(false) != URGENCY_NONE) {
        bool young = !full && trigger_prefers_young();
        bool had_tracker = tracker_is_open(), finished = run_audit(AUDIT_CONCURRENT, young);
        if (!finished && had_tracker && !tracker_is_open())
            finished = run_audit(AUDIT_PARALLEL, false);
        if (finished && full)
            atomic_store(&last_success, number);
    }
    atomic_fetch_add(&progress, 1);
    futex_wake(&progress, INT_MAX);
}

static void tick(void)
{
    static size_t freed_before;
    size_t freed = load_relaxed(&usage.freed_resident) + load_relaxed(&usage.freed_unmapped);
    bool quiet = freed - freed_before < QUIET_BYTES;
    freed_before = freed;
    if (quiet) {
        store_relaxed(&ticking, false);
        size_t worthwhile =
            max_size(WORTH_AN_AUDIT_BYTES, trigger_work_bytes() / WORTH_AN_AUDIT_SHARE);
        if (trigger_unaudited_bytes() >= worthwhile)
            run_audit(trigger_mode(), false);
    }
    stats_begin_work();
    if (quiet) {
        heap_trim();
    } else if (option(purge)) {
        heap_purge_long_idle();
    }
    stats_end_work();
}

static void serve(void *unused)
{
    (void)unused;
    tracker_open();
    store_release(&ready, 1);
    futex_wake(&ready, 1);

    uint64_t next_tick = now_ns() + TICK_NS;
    for (uint32_t wanted; !((wanted = atomic_load(&wants)) & WANT_END);) {
        uint64_t until_tick = load_relaxed(&ticking) ? excess(next_tick, now_ns()) : FOREVER;
        if (wanted & WANT_TICKS) {
            store_relaxed(&ticking, true);
            atomic_fetch_and(&wants, ~(uint32_t)WANT_TICKS);
            next_tick = now_ns() + TICK_NS;
        } else if (!wanted && until_tick) {
            futex_wait(&wants, 0, until_tick);
        } else if (lock_unless_ending()) {
            (until_tick ? serve_request : tick)();
            next_tick = until_tick ? next_tick : now_ns() + TICK_NS;
            lock_release(&audit_lock);
        }
    }
    tracker_close(true);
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

void auditor_set_markers(unsigned markers)
{
    marker_count = markers;
}

static void note_ended(void)
{
    atomic_store(&running, false);
    marker_count = 1;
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
    atomic_store(&mark_waiters, 0);
    note_ended();
}

bool auditor_is_running(void)
{
    return atomic_load(&running);
}

void auditor_request(void)
{
    want(WANT_AUDIT);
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
    add_relaxed(&mark_waiters, 1);
    futex_wait(&progress, seen, begun ? timeout_ns : min_size(timeout_ns, BEGINNING_NS));
    add_relaxed(&mark_waiters, -1);
    return begun || atomic_load(&progress) != seen;
}

bool auditor_audit_now(void)
{
    uint32_t before = atomic_load(&progress);
    want(WANT_FULL_AUDIT);
    while (auditor_is_running() && (atomic_load(&wants) & WANT_FULL_AUDIT))
        auditor_await(FOREVER);
    for (uint32_t ours = atomic_load(&progress); ours % 2 && atomic_load(&progress) == ours;)
        auditor_await(FOREVER);
    return (int32_t)(atomic_load(&last_success) - before) > 0;
}

void auditor_wake(void)
{
    if (!load_relaxed(&ticking))
        want(WANT_TICKS);
}
