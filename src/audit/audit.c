#include "audit/audit.h"

#include "audit/auditor.h"
#include "audit/crew.h"
#include "audit/cycle.h"
#include "audit/journal.h"
#include "audit/limits_watch.h"
#include "audit/situation.h"
#include "audit/snapshot.h"
#include "base/options.h"
#include "base/report.h"
#include "base/stats.h"
#include "base/sys.h"
#include "heap/cache.h"
#include "heap/heap.h"
#include "heap/quarantine.h"
#include "os/aside.h"
#include "os/budget.h"
#include "os/limits.h"
#include "os/pages.h"
#include "os/sandbox.h"
#include "os/work.h"
#include "world/signal_stack.h"
#include "world/tracker.h"

/* The first wait is too short for a program to notice, and the second outlasts most stops. */
#define THROTTLE_NS (1 * NS_PER_MS)
#define TURN_NS (10 * NS_PER_MS)
enum { INSISTENT_TRIES = 3 };

#define RESERVE_FROM_BYTES (128 * KIB)
#define LEAST_RESERVE_BYTES (256 * KIB)
#define RESERVE_BYTES (1 * MIB)
enum { HEAP_PER_RESERVE = 8 };

static bool free_is_wrapped;

void audit_note_wrapped_free(void)
{
    free_is_wrapped = true;
}

/* The plan, if every thread that it needs can be had. */
static struct plan hope(struct facts *facts, bool growing, bool asked)
{
    situation_gather(facts);
    crew_add_hopes(facts);
    facts->growing = growing;
    facts->asked = asked;
    facts->time_ns = growing ? now_ns() : 0;
    return policy_plan(&lessons, facts);
}

/* Starts what that plan needs, and plans again with what there is. Locks: LOCK_AUDIT. */
static void prepare(struct audit *audit, bool growing, bool asked, bool may_start_threads)
{
    crew_try_sandbox();
    struct plan plan = hope(&audit->facts, growing, asked);
    if (may_start_threads && (plan.urgency != URGENCY_NONE || (growing && free_is_wrapped)))
        crew_start(plan.rounds, plan.markers > 1);
    cycle_plan(audit, growing, asked);
}

static void act_on(enum urgency urgency, bool growing, bool may_start_threads)
{
    struct audit audit;
    uint64_t began = stats_wait_begins();
    if (!auditor_is_busy() && work_begin(urgency == URGENCY_DESPERATE ? TURN_NS : 0)) {
        prepare(&audit, growing, false, may_start_threads);
        if (audit.plan.urgency != URGENCY_NONE && audit.plan.rounds)
            auditor_request(false, growing);
        else if (audit.plan.urgency != URGENCY_NONE)
            cycle_run(&audit);
        work_end();
    }
    if (urgency == URGENCY_OVERDUE)
        auditor_await(THROTTLE_NS);
    while (urgency == URGENCY_DESPERATE && auditor_is_busy() && auditor_await(FOREVER))
        urgency = hope(&audit.facts, false, false).urgency;
    stats_wait_ends(began);
}

static void provide_for_idleness(enum idle_care care, bool may_start_threads)
{
    audit_notice_fork(false);
    if (auditor_is_running()) {
        auditor_wake();
    } else if (care == IDLE_WORTH_A_THREAD && audit_is_possible() && work_begin(0)) {
        crew_start(may_start_threads, false);
        work_end();
        if (!auditor_is_running())
            usage_purge(excess(usage_idle_bytes(), MOST_UNATTENDED_BYTES));
    }
}

void audit_try_sandbox(void)
{
    if (likely(!sandbox_is_untried()) || !audit_is_possible() || !work_begin(0))
        return;
    crew_try_sandbox();
    work_end();
}

/* A child process would cost a brief program more than the extra calls could save it. */
#define TRY_SANDBOX_FROM_BYTES (2 * MIB)

static void try_sandbox_once_busy(void)
{
    if (unlikely(sandbox_is_untried()) && load_relaxed(&usage.allocated) >= TRY_SANDBOX_FROM_BYTES)
        audit_try_sandbox();
}

static void consider(bool growing, bool may_start_threads)
{
    int saved_errno = errno;
    struct facts facts;
    situation_count_as_busy();
    try_sandbox_once_busy();
    signal_stack_provide_if_away();
    limits_watch(false, audit_is_possible);
    struct plan plan = hope(&facts, growing, false);
    situation_share_out(&facts);
    if (plan.urgency > URGENCY_DUE && !plan.binds_all && !situation_is_in_debt())
        plan.urgency = URGENCY_DUE;
    bool lacks_crew = growing && free_is_wrapped &&
                      (plan.markers > running_markers || (plan.rounds && !auditor_is_running()));
    if ((plan.urgency > URGENCY_DUE ||
         ((plan.urgency == URGENCY_DUE || lacks_crew) && !work_is_under_way())) &&
        audit_is_possible()) {
        act_on(plan.urgency, growing, may_start_threads);
        situation_gather(&facts);
    }
    enum idle_care care = policy_idle_care(&lessons, &facts);
    if (care != IDLE_NEEDS_NOTHING && option(purge))
        provide_for_idleness(care, may_start_threads);
    report_flush();
    journal_check_held();
    errno = saved_errno;
}

void audit_after_frees(bool may_start_threads)
{
    consider(false, may_start_threads && !free_is_wrapped);
}

/* An audit for lack of address space must not need any. */
static void reserve_for_audits(void)
{
    static _Atomic size_t reserved;
    size_t wanted =
        usage_heap_bytes() < HEAP_PER_RESERVE * RESERVE_BYTES ? LEAST_RESERVE_BYTES : RESERVE_BYTES;
    if (load_relaxed(&reserved) >= wanted || load_relaxed(&usage.allocated) < RESERVE_FROM_BYTES ||
        !work_begin(0))
        return;
    if (!load_relaxed(&reserved))
        pages_review_mappings(regions[REGION_SPARE_MAPPINGS].start, 0);
    if (aside_prepare() && arena_reserve(&audit_arena, wanted))
        store_relaxed(&reserved, wanted);
    work_end();
}

static size_t unaudited_bytes(void)
{
    struct facts facts;
    situation_gather(&facts);
    return policy_unaudited_bytes(&lessons, &facts);
}

void audit_after_growth(bool may_start_threads)
{
    if (lock_any_held())
        return;
    store_relaxed(&heap_has_grown, false);
    reserve_for_audits();
    try_sandbox_once_busy();
    limits_watch(false, audit_is_possible);
    struct facts facts;
    situation_gather(&facts);
    situation_share_out(&facts);
    if ((free_is_wrapped ? load_relaxed(&usage.freed_resident)
                         : policy_unaudited_bytes(&lessons, &facts)) > option(floor))
        consider(true, may_start_threads);
}

/* The caller may be out of memory inside the loader, whose lock a starting thread waits for. */
static bool await_turn(void)
{
    while (!work_begin(TURN_NS))
        if (crew_is_held_up())
            return false;
    return true;
}

static bool insist(bool may_start_threads)
{
    if (!await_turn())
        return false;
    struct audit audit;
    prepare(&audit, false, true, may_start_threads);
    bool finished = !audit.plan.rounds && cycle_run(&audit);
    uint32_t request = audit.plan.rounds ? auditor_request(true, false) : 0;
    work_end();
    while (audit.plan.rounds && !auditor_has_served(request, &finished) && !crew_is_held_up())
        auditor_await(FOREVER);
    return finished;
}

bool audit_now(bool may_start_threads)
{
    if (!audit_is_possible())
        return false;
    int saved_errno = errno;
    uint64_t began = stats_wait_begins();
    quarantine_call_dormant();
    bool finished = insist(may_start_threads);
    for (int tries = 1; !finished && tries < INSISTENT_TRIES; tries++) {
        sys_nap(THROTTLE_NS << tries);
        finished = insist(may_start_threads);
    }
    stats_wait_ends(began);
    report_flush();
    journal_check_held();
    errno = saved_errno;
    return finished;
}

static size_t trim(bool unmap)
{
    if (!await_turn())
        return 0;
    size_t purged = heap_trim();
    if (unmap)
        heap_unmap_all();
    work_end();
    unaudited_bytes(); /* before more is freed, so that what was retired is not set against it */
    return purged;
}

bool audit_and_trim(bool may_start_threads)
{
    static _Atomic uint64_t rested_ns;
    static _Atomic size_t freed_by_then;
    if (!audit_is_possible())
        return false;
    struct facts facts;
    situation_gather(&facts);
    uint64_t began = facts.time_ns = now_ns();
    if (!policy_trims_thoroughly(&lessons, &facts, load_relaxed(&rested_ns),
                                 excess(usage_freed_bytes(), load_relaxed(&freed_by_then))))
        return usage_purge(SIZE_MAX);
    cache_flush();
    situation_gather(&facts);
    if (policy_audits_to_trim(&lessons, &facts))
        audit_now(may_start_threads);
    size_t purged = trim(false);
    store_relaxed(&freed_by_then, usage_freed_bytes());
    store_relaxed(&rested_ns, began + (now_ns() - began) * (REST_PER_TRIM + 1));
    return purged;
}

/* An input can ask for the impossible again and again, and programs probe with calls that are meant
 * to fail. So making room is followed by a rest, which only frees that matter beside `size` end. */
static _Atomic size_t freed_when_room_was_made;
static _Atomic uint64_t room_rests_until_ns;

static bool room_may_be_made(size_t size)
{
    size_t gained = usage_freed_bytes() - load_relaxed(&freed_when_room_was_made);
    return policy_makes_room(size, gained, now_ns() >= load_relaxed(&room_rests_until_ns));
}

static void make_room(bool unmap, bool may_start_threads)
{
    int saved_errno = errno;
    uint64_t began = now_ns();
    limits_watch(true, audit_is_possible);
    if (unaudited_bytes() || stat_get(bytes_held) || load_relaxed(&usage.unmapped))
        audit_now(may_start_threads);
    trim(unmap);
    store_relaxed(&freed_when_room_was_made, usage_freed_bytes());
    store_relaxed(&room_rests_until_ns, began + (now_ns() - began) * (REST_PER_ROOM_MADE + 1));
    errno = saved_errno;
}

bool audit_make_room(size_t size, bool unmap, bool may_start_threads)
{
    if (!audit_is_possible())
        return true;
    cache_report();
    if (!room_may_be_made(size))
        return false;
    cache_flush();
    make_room(unmap, may_start_threads);
    return true;
}

/* This leaves the thread's spans alone: a signal handler may have interrupted malloc. */
bool audit_make_room_for_program(void)
{
    enum { USUAL_BYTES = 8 * MIB }; /* a thread's stack */
    bool may_be_limited =
        budget_is_tight() || !sandbox_expects(EXTRA_LIMITS) || limits_address_bytes() != SIZE_MAX;
    if (!may_be_limited || !audit_is_possible() || !room_may_be_made(USUAL_BYTES))
        return false;
    cache_close_rows();
    make_room(!budget_is_short(), false);
    return true;
}

const char *audit_probe_tracker(void)
{
    bool snapshots = false;
    if (audit_is_possible() && await_turn()) {
        crew_try_sandbox();
        bool started = !auditor_is_running() && auditor_start();
        snapshots = snapshot_is_possible();
        if (started)
            auditor_end();
        work_end();
        report_flush();
    }
    return snapshots ? "snapshots" : tracker_name();
}
