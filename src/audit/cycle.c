#include "audit/cycle.h"

#include "audit/history.h"
#include "audit/journal.h"
#include "audit/mark.h"
#include "audit/observer.h"
#include "base/stats.h"
#include "base/sys.h"
#include "heap/large.h"
#include "os/aside.h"
#include "os/budget.h"
#include "os/pages.h"
#include "policy/payoff.h"
#include "policy/trigger.h"
#include "world/tracker.h"

/* Set only for libmarkus-unaudited, which measures the allocator's cost and protects nothing. */
#ifndef RELEASE_UNAUDITED
#define RELEASE_UNAUDITED 0
#endif

struct lock audit_lock = LOCK_OF_RANK(LOCK_AUDIT);
struct observer observer;

static void mark(struct audit *audit)
{
    if (audit->mode == AUDIT_CONCURRENT && !RELEASE_UNAUDITED) {
        mark_concurrently(audit);
        return;
    }
    history_forget();
    audit->chosen_bytes = quarantine_choose_all();
    if (!RELEASE_UNAUDITED)
        mark_in_stop(audit, mark_every_page);
}

/* Live blocks go through the same motions, and are never released. */
static void take_census(const struct audit *audit)
{
    struct audit census = {
        .mode = AUDIT_INLINE, .markers = audit->markers, .patience_ns = audit->patience_ns};
    quarantine_choose_live();
    mark_in_stop(&census, mark_every_page);
    size_t unreferenced = quarantine_end(false).unreached_bytes;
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
        pages_review_mappings(regions[REGION_SPARE_MAPPINGS].start, audit->mappings);
    if (!budget_is_short() || !budget_spent(ON_REVOKED))
        return;
    if (audit->mode == AUDIT_CONCURRENT) /* nothing joins a tracked mapping */
        stop_tracking();
    large_give_back_mappings();
}

static void run(void *context)
{
    struct audit *audit = context;
    size_t scanned_before = stat_get(bytes_scanned), scan_us_before = stat_get(scan_us);
    if (observer.marking_begins)
        observer.marking_begins();
    mark(audit);
    if (observer.marking_ends)
        observer.marking_ends(!audit->failure);
    audit->scanned_bytes = stat_get(bytes_scanned) - scanned_before;
    audit->scan_us = stat_get(scan_us) - scan_us_before;

    stats_begin_work();
    struct verdict verdict = quarantine_end(!audit->failure);
    if (!audit->failure)
        audit->verdict = verdict;
    if (audit->mode == AUDIT_CONCURRENT && (audit->failure || !payoff_judge(audit)))
        stop_tracking();
    /* What the tracker needs has gone, as /proc does after setuid. Mark in the stop from now. */
    if (audit->mode == AUDIT_CONCURRENT && audit->failure && !audit->stop_failed)
        tracker_close(true);
    review_mappings(audit);
    audit->duration_ns = now_ns() - audit->began_ns;
    if (option(census) && !audit->failure && !audit->young)
        take_census(audit);
    journal_record(audit);
    stats_end_work();
}

bool cycle_run(struct audit audit)
{
    invariant(lock_held(LOCK_AUDIT));
    audit.began_ns = now_ns();
    trigger_note_start();
    if (!aside_run(run, &audit)) {
        audit.failure = mark_out_of_memory;
        journal_record(&audit);
    }
    trigger_note_end(&audit);
    return !audit.failure;
}
