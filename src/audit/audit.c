#include "audit/audit.h"

#include "audit/auditor.h"
#include "audit/cycle.h"
#include "audit/journal.h"
#include "audit/observer.h"
#include "audit/roots.h"
#include "base/report.h"
#include "base/stats.h"
#include "base/sys.h"
#include "heap/cache.h"
#include "heap/heap.h"
#include "heap/quarantine.h"
#include "marker.h"
#include "os/aside.h"
#include "os/own_thread.h"
#include "os/pages.h"
#include "os/process.h"
#include "policy/trigger.h"
#include "world/remembered.h"
#include "world/tracker.h"

#define INSISTENT_PATIENCE_NS (2 * NS_PER_S)
#define THROTTLE_NS (1 * NS_PER_MS)
#define RETRY_THREADS_NS (1 * NS_PER_S)
enum { INSISTENT_TRIES = 3 };
enum { MOST_USEFUL_MARKERS = 8 }; /* more would only wait for memory */

/* So much may lie unused before it is worth a thread to give it back, or worth waking it. */
#define WORTH_A_THREAD_BYTES (32 * MIB)
#define WORTH_WAKING_BYTES (4 * MIB)
enum { CROWD_OF_THREADS = 8 }; /* among which one more is worth starting as soon as waking */

#define RESERVE_FROM_BYTES (128 * KIB)
#define RESERVE_BYTES (1 * MIB)

/* Guarded by LOCK_AUDIT. */
static unsigned processors, markers_running = 1;
static uint64_t no_threads_until_ns;
static enum { NOT_FORKING, FORKING_RAW, FORKING_WITH_HEAP } forking;
static uint64_t mask_before_fork;

static void count_processors(void *unused)
{
    (void)unused;
    lock_acquire(&registry_lock);
    struct stop stop = stop_begin(USUAL_PATIENCE_NS); /* since it takes descriptors */
    if (!stop.failure)
        processors = process_usable_cpus();
    lock_release(&registry_lock);
    stop_end(&stop);
}

/* 0 if they could not be counted this time. */
static unsigned usable_processors(void)
{
    if (!processors)
        aside_run(count_processors, NULL);
    return processors;
}

static unsigned markers_wanted(void)
{
    if (option(markers))
        return (unsigned)option(markers);
    return (unsigned)clamp_size(usable_processors(), 1, MOST_USEFUL_MARKERS);
}

static bool threads_may_start(bool allowed)
{
    return allowed && !observer.wrap_kernel &&
           (!no_threads_until_ns || now_ns() >= no_threads_until_ns);
}

static void start_auditor(void)
{
    if (auditor_start())
        trigger_note_concurrency(tracker_is_open());
    else
        no_threads_until_ns = now_ns() + RETRY_THREADS_NS;
}

static void start_markers(void)
{
    unsigned wanted = markers_wanted();
    markers_running = marker_start(wanted);
    auditor_set_markers(markers_running);
    if (markers_running == 1 && wanted > 1)
        no_threads_until_ns = now_ns() + RETRY_THREADS_NS;
}

/* The mode that is called for, or the nearest that this process can have. */
static enum audit_mode prepare_mode(bool may_start_threads)
{
    enum audit_mode mode = trigger_mode();
    if (mode != AUDIT_INLINE && threads_may_start(may_start_threads)) {
        if (mode == AUDIT_CONCURRENT && !auditor_is_running() && option(tracker) != TRACKER_NONE)
            start_auditor();
        if (markers_running == 1)
            start_markers();
    }
    if (mode == AUDIT_CONCURRENT && auditor_is_running() && tracker_is_open())
        return mode;
    if (mode == AUDIT_CONCURRENT && may_start_threads)
        trigger_note_concurrency(false);
    return mode != AUDIT_INLINE && markers_running > 1 ? AUDIT_PARALLEL : AUDIT_INLINE;
}

static bool run_here(enum audit_mode mode, uint64_t patience_ns)
{
    unsigned markers = mode == AUDIT_INLINE ? 1 : markers_running;
    return cycle_run((struct audit){.mode = mode, .markers = markers, .patience_ns = patience_ns});
}

static bool may_audit(void)
{
    audit_notice_fork(false);
    return !lock_any_held() && !own_thread_is_caller() && !process_is_borrowed();
}

static void throttle(enum urgency urgency)
{
    uint64_t began = now_ns();
    if (urgency == URGENCY_OVERDUE)
        auditor_await(THROTTLE_NS);
    while (urgency == URGENCY_DESPERATE && auditor_is_busy() && auditor_await(FOREVER))
        urgency = trigger_urgency(false);
    stat_add(throttled_us, (now_ns() - began) / NS_PER_US);
}

static void act_on(enum urgency urgency, bool growing, bool may_start_threads)
{
    if (!auditor_is_busy() &&
        lock_acquire_within(&audit_lock, urgency == URGENCY_DESPERATE ? THROTTLE_NS * 10 : 0)) {
        if (trigger_depends_on_processors())
            trigger_note_processors(usable_processors());
        if (trigger_urgency(growing) != URGENCY_NONE) {
            enum audit_mode mode = prepare_mode(may_start_threads);
            if (mode == AUDIT_CONCURRENT)
                auditor_request();
            else if (trigger_urgency(growing) != URGENCY_NONE)
                run_here(mode, USUAL_PATIENCE_NS);
        }
        lock_release(&audit_lock);
    }
    if (urgency >= URGENCY_OVERDUE)
        throttle(urgency);
}

/* Only a thread can give memory back while the program sleeps. Without one, keep little. */
static void provide_for_idleness(bool may_start_threads)
{
    size_t unused = usage_idle_bytes() + trigger_unaudited_bytes();
    if (unused < WORTH_WAKING_BYTES || !option(purge))
        return;
    audit_notice_fork(false);
    if (auditor_is_running()) {
        auditor_wake();
    } else if ((unused >= WORTH_A_THREAD_BYTES || trigger_stopped_threads() >= CROWD_OF_THREADS) &&
               may_audit() && lock_try(&audit_lock)) {
        if (threads_may_start(may_start_threads))
            start_auditor();
        lock_release(&audit_lock);
        if (!auditor_is_running())
            usage_purge(excess(usage_idle_bytes(), WORTH_A_THREAD_BYTES));
    }
}

static void consider(bool growing, bool may_start_threads)
{
    int saved_errno = errno;
    enum urgency urgency = trigger_urgency(growing);
    bool in_hand = urgency == URGENCY_DUE && load_relaxed(&audit_lock.word);
    if (urgency != URGENCY_NONE && !in_hand && may_audit())
        act_on(urgency, growing, may_start_threads);
    provide_for_idleness(may_start_threads);
    report_flush();
    journal_check_held();
    errno = saved_errno;
}

void audit_after_frees(bool may_start_threads)
{
    consider(false, may_start_threads);
}

/* An audit for lack of address space must not need any. */
static void reserve_for_audits(void)
{
    static _Atomic bool reserved;
    if (load_relaxed(&reserved) || load_relaxed(&usage.allocated) < RESERVE_FROM_BYTES ||
        !lock_try(&audit_lock))
        return;
    pages_review_mappings(regions[REGION_SPARE_MAPPINGS].start, 0);
    store_relaxed(&reserved, aside_prepare() && arena_reserve(&audit_arena, RESERVE_BYTES));
    lock_release(&audit_lock);
}

void audit_after_growth(bool may_start_threads)
{
    if (lock_any_held())
        return;
    store_relaxed(&heap_has_grown, false);
    reserve_for_audits();
    if (trigger_unaudited_bytes() > option(floor))
        consider(true, may_start_threads);
}

bool audit_now(bool may_start_threads)
{
    if (!may_audit())
        return false;
    int saved_errno = errno;
    bool finished = false;
    for (int tries = 0; !finished && tries < INSISTENT_TRIES; tries++) {
        if (tries)
            sys_nap(THROTTLE_NS << tries);
        lock_acquire(&audit_lock);
        enum audit_mode mode = prepare_mode(may_start_threads);
        finished = mode != AUDIT_CONCURRENT && run_here(mode, INSISTENT_PATIENCE_NS);
        lock_release(&audit_lock);
        if (mode == AUDIT_CONCURRENT)
            finished = auditor_audit_now();
    }
    report_flush();
    journal_check_held();
    errno = saved_errno;
    return finished;
}

bool audit_and_trim(bool may_start_threads)
{
    if (!may_audit())
        return false;
    cache_flush();
    if (trigger_unaudited_bytes() || stat_get(bytes_held) || load_relaxed(&usage.unmapped))
        audit_now(may_start_threads);
    lock_acquire(&audit_lock);
    size_t purged = heap_trim();
    lock_release(&audit_lock);
    return purged;
}

bool audit_forbid(void)
{
    if (!may_audit())
        return false;
    lock_acquire(&audit_lock);
    return true;
}

void audit_allow(void)
{
    lock_release(&audit_lock);
}

static void note_threads_gone(void)
{
    processors = 0;
    markers_running = 1;
    no_threads_until_ns = 0;
    trigger_note_concurrency(true);
}

void audit_end_threads(void)
{
    int saved_errno = errno;
    auditor_end();
    if (markers_running > 1)
        marker_end();
    note_threads_gone();
    errno = saved_errno;
}

const char *audit_probe_tracker(void)
{
    if (audit_forbid()) {
        bool was_running = auditor_is_running();
        if (!was_running && auditor_start())
            auditor_end();
        auditor_set_markers(markers_running);
        audit_allow();
        report_flush();
    }
    return tracker_name();
}

bool audit_before_fork(bool whole_heap)
{
    if (!audit_forbid())
        return false;
    if (whole_heap) {
        lock_acquire(&registry_lock);
        heap_for_each_lock(lock_acquire);
    }
    /* A handler that forked now would find every lock taken. A sandbox may trap the call itself. */
    mask_before_fork =
        sys_signal_mask(SIG_BLOCK, ~(SIGNAL_BIT(SIGNAL_SETXID) | SIGNAL_BIT(SIGSYS)));
    marker_before_fork();
    forking = whole_heap ? FORKING_WITH_HEAP : FORKING_RAW;
    return true;
}

static void unlock_heap_after_fork(void)
{
    heap_for_each_lock(lock_release);
    lock_release(&registry_lock);
}

static void end_fork(void)
{
    uint64_t mask = mask_before_fork;
    forking = NOT_FORKING;
    audit_allow();
    sys_signal_mask(SIG_SETMASK, mask);
}

void audit_after_fork_in_parent(void)
{
    if (forking == FORKING_WITH_HEAP)
        unlock_heap_after_fork();
    marker_after_fork_in_parent();
    end_fork();
}

static COLD void take_over_from_parent(void)
{
    int saved_errno = errno;
    /* An inline system call or a signal handler can copy the process during another thread's audit.
     * Its candidates would be listed twice by the next one, and only one entry be struck off. */
    if (lock_break(&audit_lock)) {
        forking = NOT_FORKING;
        quarantine_end(false);
    }
    remembered_after_fork(!lock_break(&registry_lock));
    lock_break(&audit_arena.lock);
    process_adopt();

    own_threads_forget(forking == FORKING_WITH_HEAP);
    marker_after_fork_in_child(forking != NOT_FORKING);
    auditor_forget();
    note_threads_gone();

    /* After a raw fork the heap's locks may be held for good, and the program may not allocate. */
    if (forking == FORKING_WITH_HEAP) {
        unlock_heap_after_fork();
        caches_adopt_after_fork();
    }
    threads_forget_others(); /* which records nobody while an arena is locked */
    if (forking != NOT_FORKING)
        end_fork();
    errno = saved_errno;
}

void audit_notice_fork(bool certain)
{
    if (process_claim_new_copy() || certain)
        take_over_from_parent();
}
