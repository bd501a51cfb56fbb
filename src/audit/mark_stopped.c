#include "audit/mark.h"

#include "audit/observer.h"
#include "os/faults.h"
#include "os/own_thread.h"
#include "scan/scan.h"

/* With a thread that is slow to stop. */
#define USUAL_PATIENCE_NS (250 * NS_PER_MS)
#define INSISTENT_PATIENCE_NS (2 * NS_PER_S)

static const char *read_roots(struct audit *audit, const struct roots *roots, range_set *unread)
{
    static const range_set no_spans;
    if (!faults_borrow())
        return "faults cannot be caught";
    LOCAL_RANGES(ignored);
    struct scan scan = {true, 1, NULL, observer.wrap_kernel, &no_spans, &ignored, NULL};
    bool complete = scan_ranges(&scan, &roots->always);

    /* A concurrent audit's stop may have too little to read to be worth waking anybody. */
    if (!audit->plan.rounds || ranges_bytes(&roots->pages) >= SCANNABLE_IN(COST_MARKERS_WOKEN))
        scan.threads = audit->plan.markers;
    scan.spans = &roots->memory.dense;
    scan.unread = unread;
    complete = complete && scan_ranges(&scan, &roots->pages);
    faults_return();
    return complete ? NULL : ranges_out_of_memory;
}

void mark_in_stop(struct audit *audit, page_finder *find_pages)
{
    struct roots roots;
    LOCAL_RANGES(unread);
    audit->failure = roots_stop(
        &roots, audit->facts.asked ? INSISTENT_PATIENCE_NS : USUAL_PATIENCE_NS, find_pages);
    if (!audit->failure)
        audit->failure = read_roots(audit, &roots, &unread);
    audit->stop_failed = roots.stop.failure;
    audit->without_proc = !roots.memory.listed || !roots.stop.confirmed;
    audit->outcome.root_bytes +=
        ranges_bytes(&roots.always) + (find_pages ? 0 : roots_bytes_outside_heap(&roots.pages));
    audit->outcome.mappings = roots.memory.mappings;
    audit->outcome.threads = roots.stop.parked + !own_thread_is_caller();
    audit->outcome.pause_ns += roots_resume(&roots, &unread);
}
