#include "audit/cycle.h"

#include "audit/history.h"
#include "audit/journal.h"
#include "audit/mark.h"
#include "audit/observer.h"
#include "audit/situation.h"
#include "base/options.h"
#include "base/stats.h"
#include "base/sys.h"
#include "heap/large.h"
#include "heap/quarantine.h"
#include "heap/release.h"
#include "marker.h"
#include "os/aside.h"
#include "os/budget.h"
#include "os/pages.h"
#include "os/work.h"
#include "world/tracker.h"

/* Set only for libmarkus-unaudited, which measures the allocator's cost and protects nothing. */
#ifndef RELEASE_UNAUDITED
#define RELEASE_UNAUDITED 0
#endif

struct observer observer;

static unsigned sharing_threads;

static void work_on_slices(struct marker_job *job, void *work)
{
    for (size_t slice; marker_claim(job, &slice);)
        (*(slice_work **)work)(slice);
}

static void share_among_markers(slice_work *work, size_t slices)
{
    marker_run(work_on_slices, (void *)&work, slices, sharing_threads);
}

static void mark(struct audit *audit)
{
    if (audit->plan.rounds && !RELEASE_UNAUDITED) {
        size_t waits = load_relaxed(&mark_waits), allocated = load_relaxed(&usage.allocated);
        (audit->plan.snapshot ? mark_by_snapshot : mark_concurrently)(audit);
        audit->outcome.waits = load_relaxed(&mark_waits) - waits;
        audit->outcome.allocated_bytes = load_relaxed(&usage.allocated) - allocated;
        return;
    }
    history_forget();
    audit->chosen_bytes = quarantine_choose_all();
    if (!RELEASE_UNAUDITED)
        mark_in_stop(audit, NULL);
}

/* Live blocks go through the same motions, and are never released. */
static void take_census(const struct audit *audit)
{
    struct audit census = {.facts = audit->facts, .plan.markers = audit->plan.markers};
    quarantine_choose_live();
    mark_in_stop(&census, NULL);
    size_t unreferenced = release_candidates(false).unreached_bytes;
    if (!census.failure)
        stat_set(bytes_unreferenced, unreferenced);
}

static void stop_tracking(void)
{
    tracker_let_go();
    history_forget();
}

static void review_mappings(const struct audit *audit)
{
    if (!audit->failure)
        pages_review_mappings(regions[REGION_SPARE_MAPPINGS].start, audit->outcome.mappings);
    if (!budget_is_short() || !budget_spent(ON_SEALED))
        return;
    if (audit->plan.rounds) /* nothing joins a tracked mapping */
        stop_tracking();
    large_give_back_mappings();
}

static void release(struct audit *audit)
{
    struct tally tally = release_candidates(!audit->failure);
    if (audit->failure)
        return;
    audit->held_bytes = tally.held_bytes;
    audit->outcome.released_resident = tally.unreached_bytes - tally.unreached_unmapped_bytes;
    audit->outcome.released_unmapped = tally.unreached_unmapped_bytes;
    audit->outcome.held_resident = tally.held_bytes - tally.held_unmapped_bytes;
}

static void learn(struct audit *audit)
{
    struct outcome *outcome = &audit->outcome;
    outcome->cancelled = !work_step();
    outcome->failed = audit->failure && !outcome->cancelled;
    outcome->broke = outcome->failed && audit->plan.rounds && !audit->stop_failed;
    outcome->busy_threads = situation_take_busy_threads();
    outcome->pointer_free_bytes = history_pointer_free_bytes();
    outcome->sealed_blocks = budget_spent(ON_SEALED);
    outcome->live_bytes = usage_live_bytes();
    outcome->duration_ns = now_ns() - audit->facts.time_ns;
    policy_learn(&lessons, &audit->facts, audit->plan, outcome);
}

static void run(void *context)
{
    struct audit *audit = context;
    size_t scanned_before = stat_get(bytes_scanned), scan_us_before = stat_get(scan_us);
    sharing_threads = audit->plan.markers - (audit->plan.rounds > 0); /* one is the program's */
    quarantine_sharer = sharing_threads > 1 ? share_among_markers : NULL;
    if (observer.marking_begins)
        observer.marking_begins();
    mark(audit);
    if (observer.marking_ends)
        observer.marking_ends(!audit->failure);
    audit->outcome.scanned_bytes = stat_get(bytes_scanned) - scanned_before;
    audit->outcome.scan_ns = (stat_get(scan_us) - scan_us_before) * NS_PER_US;

    journal_count(audit); /* first, since the program can see the release and exit */
    release(audit);
    learn(audit);
    if (audit->outcome.cancelled) {
        history_forget(); /* pages may have been armed unrecorded, and another audit come first */
    } else {
        if (audit->plan.rounds && (audit->failure || !lessons.keep_armed))
            stop_tracking();
        review_mappings(audit);
    }
    if (option(census) && !audit->failure && !audit->plan.young)
        take_census(audit);
    journal_record(audit);
}

void cycle_plan(struct audit *audit, bool growing, bool asked)
{
    *audit = (struct audit){0};
    situation_gather(&audit->facts);
    audit->facts.time_ns = now_ns();
    audit->facts.growing = growing;
    audit->facts.asked = asked;
    audit->plan = policy_plan(&lessons, &audit->facts);
}

bool cycle_run(struct audit *audit)
{
    invariant(lock_held(LOCK_AUDIT));
    if (!aside_run(run, audit)) {
        audit->failure = ranges_out_of_memory;
        journal_count(audit);
        learn(audit);
        journal_record(audit);
    }
    return !audit->failure;
}
