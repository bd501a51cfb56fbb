/* Marking while the program runs.
 *
 * Invariant: between rounds, each visible page has been read since it was last armed, or is one
 * that tracker_changes will name, or is in `unread`. (A young audit may also leave out pages that
 * cannot point to its candidates: see history.h.) The last round is made with the program stopped,
 * so every word that exists at that instant has been read with the value that it has then. */
#include "audit/mark.h"

#include "audit/history.h"
#include "audit/snapshot.h"
#include "base/options.h"
#include "base/stats.h"
#include "heap/quarantine.h"
#include "heap/span.h"
#include "os/pages.h"
#include "os/sandbox.h"
#include "os/work.h"
#include "scan/scan.h"
#include "world/tracker.h"

#include <sys/resource.h>

enum { ROUNDS_SPARING_HOT_SPANS = 2 };

enum { TOLERATED_EXCESS = 4 }; /* of the last round, once the rounds have ceased to shrink */

/* A hot span was allocated from in the last few epochs, and has under this share of live slots. */
enum { HOT_EPOCHS = 4, HOT_LIVE_SHARE = 4 };

_Atomic unsigned mark_waiters;
_Atomic size_t mark_waits;

static range_set unread;

/* Pages that are about to be allocated from again, and cost less to read than a write fault. */
static void find_hot(const struct memory *memory, const range_set *changed, range_set *hot)
{
    LOCAL_RANGES(cold);
    ranges_copy(hot, changed);
    ranges_intersect(hot, &memory->dense);
    uint32_t epoch = load_relaxed(&heap_epoch);
    for_each (range, hot)
        for_each_span (span, range->start, range->end)
            if ((epoch && span_last_taken(span) + HOT_EPOCHS < epoch) ||
                span_count(span, SLOT_LIVE) * HOT_LIVE_SHARE >= span->slots)
                ranges_add(&cold, span->start, span->start + span->bytes);
    ranges_subtract(hot, &cold);
}

static const char *collect_and_arm(struct audit *audit, const struct memory *memory, unsigned round,
                                   range_set *changed)
{
    LOCAL_RANGES(hot);
    const char *failure = tracker_changes(memory, changed);
    if (!failure && round < ROUNDS_SPARING_HOT_SPANS)
        find_hot(memory, changed, &hot);
    if (!failure)
        failure = tracker_arm(memory, &hot, changed);
    history_record(changed);
    if (round == 0)
        audit->outcome.armed_bytes = excess(ranges_bytes(changed), ranges_bytes(&hot));
    else
        audit->outcome.rewritten_bytes += ranges_bytes(changed);
    return failure;
}

/* Widens the first round from the changed pages to all that may point to a candidate. */
static const char *plan_first_round(struct audit *audit, const struct memory *memory,
                                    range_set *pages)
{
    if (audit->plan.young) {
        uint32_t first_epoch = history_young_pages(pages);
        ranges_intersect(pages, &memory->visible);
        audit->chosen_bytes = quarantine_choose_young(first_epoch, pages);
        history_next_epoch();
        return NULL;
    }
    history_restart();
    const char *failure = written_pages(memory, &memory->visible, pages);
    audit->outcome.root_bytes = roots_bytes_outside_heap(pages);
    for_each (range, pages)
        audit->outcome.lone_pages += range->end - range->start == page_bytes &&
                                     range->start - large_zone.start < large_zone.capacity;
    audit->outcome.skipped_bytes = history_skip_pointer_free(pages);
    return failure;
}

static const char *run_round(struct audit *audit, const struct memory *memory, unsigned round)
{
    LOCAL_RANGES(pages);
    const char *failure = collect_and_arm(audit, memory, round, &pages);
    if (!failure && round == 0)
        failure = plan_first_round(audit, memory, &pages);
    if (failure)
        return failure;

    /* Leaves a processor to the program, unless it is waiting or the user has named a number. */
    bool spare = audit->plan.markers > 1 && !option(markers);
    LOCAL_RANGES(pointer_free);
    struct scan scan = {.threads = audit->plan.markers - spare,
                        .waiters = spare ? &mark_waiters : NULL,
                        .spans = &memory->dense,
                        .unread = &unread,
                        .pointer_free = &pointer_free};
    if (!scan_ranges(&scan, &pages))
        return ranges_out_of_memory;
    history_add_pointer_free(&pointer_free);
    return NULL;
}

static const char *find_last_pages(const struct memory *memory, range_set *pages)
{
    if (!memory->listed || memory->pagemap < 0)
        return "/proc went away during an audit";
    const char *failure = tracker_changes(memory, pages);
    history_record(pages);
    ranges_intersect(&unread, &memory->visible);
    return failure ? failure : written_pages(memory, &unread, pages);
}

void mark_concurrently(struct audit *audit)
{
    vector_clear(&unread);
    if (!audit->plan.young)
        audit->chosen_bytes = quarantine_choose_all();

    size_t last_read = SIZE_MAX;
    for (unsigned round = 0; round < audit->plan.rounds; round++) {
        size_t read_before = stat_get(bytes_scanned);
        struct memory memory;
        audit->failure = roots_glimpse(&memory);
        if (!audit->failure)
            audit->failure = run_round(audit, &memory, round);
        listing_close(&memory);
        listing_release(&memory);
        if (!work_step())
            audit->failure = "our threads have to end";
        if (audit->failure)
            return;
        size_t read = stat_get(bytes_scanned) - read_before;
        size_t wanted = audit->plan.last_round_bytes;
        if (read <= wanted || (read >= last_read && read <= TOLERATED_EXCESS * wanted))
            break;
        last_read = read;
    }
    mark_in_stop(audit, find_last_pages);
}

/* A listing, since the snapshot goes by mappings. */
static const char *find_all_pages(const struct memory *memory, range_set *pages)
{
    return written_pages(memory, &memory->visible, pages);
}

static size_t count_faults(void)
{
    struct rusage usage = {0};
    (void)sys_extra(EXTRA_SNAPSHOT, getrusage, RUSAGE_SELF, &usage);
    return (size_t)usage.ru_minflt;
}

void mark_by_snapshot(struct audit *audit)
{
    audit->chosen_bytes = quarantine_choose_all();
    mark_in_stop(audit, find_all_pages);
    size_t faults = count_faults();
    const char *failure = snapshot_finish(!audit->failure);
    audit->outcome.rewritten_bytes = excess(count_faults(), faults) * page_bytes;
    audit->failure = audit->failure ? audit->failure : failure;
}
