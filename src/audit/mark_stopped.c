#include "audit/mark.h"

#include "audit/observer.h"
#include "os/faults.h"
#include "os/limits.h"
#include "os/own_thread.h"
#include "scan/scan.h"

/* With a thread that is slow to stop. */
#define USUAL_PATIENCE_NS (250 * NS_PER_MS)
#define INSISTENT_PATIENCE_NS (2 * NS_PER_S)

const char mark_out_of_memory[] = "there is no memory left for the audit's own use";

const char *mark_every_page(const struct roots *roots, range_set *pages)
{
    return roots_written_pages(roots, &roots->visible, pages);
}

static bool read_roots(struct audit *audit, const struct roots *roots, const range_set *pages,
                       range_set *unread)
{
    static const range_set no_spans;
    LOCAL_RANGES(ignored);
    struct scan scan = {true, 1, NULL, observer.wrap_kernel, &no_spans, &ignored, NULL};
    bool complete = scan_ranges(&scan, &roots->always);
    /* The last stop of a concurrent audit may have too little to read to be worth waking anybody.
     */
    if (!audit->plan.rounds || ranges_bytes(pages) >= SCANNABLE_IN(COST_MARKERS_WOKEN))
        scan.threads = audit->plan.markers;
    scan.spans = &roots->spans;
    scan.unread = unread;
    return complete && scan_ranges(&scan, pages);
}

static const char *mark_from(struct audit *audit, const struct roots *roots,
                             page_finder *find_pages, range_set *unread)
{
    LOCAL_RANGES(pages);
    const char *failure = find_pages(roots, &pages);
    if (failure)
        return failure;
    if (!faults_borrow())
        return "faults cannot be caught";
    bool complete = read_roots(audit, roots, &pages, unread);
    faults_return();

    if (!audit->plan.rounds)
        audit->outcome.root_bytes = roots_bytes_outside_heap(&pages);
    audit->outcome.root_bytes += ranges_bytes(&roots->always);
    limits_count_processors(true);
    return complete ? NULL : mark_out_of_memory;
}

void mark_in_stop(struct audit *audit, page_finder *find_pages)
{
    struct roots roots;
    LOCAL_RANGES(unread);
    audit->failure =
        roots_stop(&roots, audit->facts.asked ? INSISTENT_PATIENCE_NS : USUAL_PATIENCE_NS);
    if (!audit->failure)
        audit->failure = mark_from(audit, &roots, find_pages, &unread);
    audit->stop_failed = roots.stop.failure;
    audit->outcome.mappings = roots.mappings;
    audit->outcome.threads = roots.stop.parked + !own_thread_is_caller();
    audit->without_proc = !roots.listed || !roots.stop.confirmed;
    audit->outcome.pause_ns += roots_resume(&roots, &unread);
}
