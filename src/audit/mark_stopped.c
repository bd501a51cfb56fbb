#include "audit/mark.h"

#include "audit/elders.h"
#include "audit/observer.h"
#include "audit/snapshot.h"
#include "base/options.h"
#include "os/faults.h"
#include "os/limits.h"
#include "os/own_thread.h"
#include "scan/scan.h"

/* With a thread that is slow to stop. */
#define USUAL_PATIENCE_NS (250 * NS_PER_MS)
#define INSISTENT_PATIENCE_NS (2 * NS_PER_S)

/* Threads that were busy have left their processors idle. Beside markers, they would only compete.
 */
static unsigned count_helpers(const struct stop *stop, unsigned markers)
{
    if (observer.wrap_kernel || option(markers) == 1)
        return 0;
    return (unsigned)min_size(stop->busy, excess(limits_processors(), markers));
}

static const char *read_roots(struct audit *audit, struct roots *roots, range_set *unread)
{
    static const range_set no_spans;
    if (!faults_borrow())
        return "faults cannot be caught";
    if (audit->plan.snapshot) {
        audit->outcome.root_bytes = roots_bytes_outside_heap(&roots->pages);
        snapshot_take(roots, audit->chosen_bytes);
    }
    LOCAL_RANGES(ignored);
    struct scan scan = {.stopped = true,
                        .threads = 1,
                        .wrap_kernel = observer.wrap_kernel,
                        .spans = &no_spans,
                        .unread = &ignored};

    /* Dropping a page could wait for a stopped thread to hear of it. */
    if (written_faults_are_served())
        scan.keep_written = roots_keep_written;
    bool complete = scan_ranges(&scan, &roots->always);

    /* A concurrent audit's stop may have too little to read to be worth waking anybody. */
    if (!audit->plan.rounds || ranges_bytes(&roots->pages) >= SCANNABLE_IN(COST_MARKERS_WOKEN))
        scan.threads = audit->plan.markers;
    scan.helpers = count_helpers(&roots->stop, scan.threads);
    scan.spans = &roots->memory.dense;
    scan.unread = unread;
    LOCAL_RANGES(absent);
    if (!audit->plan.rounds) {
        ranges_copy(&absent, &roots->memory.dense);
        ranges_subtract(&absent, &roots->pages);
        scan.absent = absent.failed ? NULL : &absent;
    }
    complete = complete && scan_ranges(&scan, &roots->pages);
    faults_return();
    return complete ? NULL : ranges_out_of_memory;
}

void mark_in_stop(struct audit *audit, page_finder *find_pages)
{
    struct roots roots;
    LOCAL_RANGES(unread);
    bool asked = audit->facts.asked;
    audit->failure =
        roots_stop(&roots, asked ? INSISTENT_PATIENCE_NS : USUAL_PATIENCE_NS,
                   asked ? CURIOUS_OF_ALL : elders_curiosity(audit->chosen_bytes), find_pages);
    if (!audit->failure && !elders_strike(&roots.stop, audit->plan.young))
        audit->failure = roots.stop.failure =
            "the blocks that a blocked thread may hold cannot be listed";
    if (!audit->failure)
        audit->failure = read_roots(audit, &roots, &unread);
    if (!audit->failure)
        audit->failure = roots.stop.failure = stop_verify(&roots.stop);
    audit->stop_failed = roots.stop.failure;
    audit->without_proc = !roots.memory.listed || !roots.stop.confirmed;
    audit->outcome.root_bytes +=
        ranges_bytes(&roots.always) + (find_pages ? 0 : roots_bytes_outside_heap(&roots.pages));
    audit->outcome.mappings = roots.memory.mappings;
    audit->outcome.threads =
        roots.stop.held + roots.stop.unknown + roots.stop.parked + !own_thread_is_caller();
    audit->outcome.signalled_threads = roots.stop.parked;
    audit->outcome.pause_ns += roots_resume(&roots, &unread);
}
