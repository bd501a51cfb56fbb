#include "audit/mark.h"

#include "audit/observer.h"
#include "os/faults.h"
#include "os/own_thread.h"
#include "scan/scan.h"

/* What stopping a thread and listing a mapping cost, in bytes that could be scanned meanwhile. */
#define THREAD_COST_BYTES (128 * KIB)
#define MAPPING_COST_BYTES (8 * KIB)

/* The last stop of a concurrent audit may have too little to read to be worth waking anybody. */
#define WORTH_SHARING_BYTES (4 * MIB)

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
    if (audit->mode == AUDIT_PARALLEL || ranges_bytes(pages) >= WORTH_SHARING_BYTES)
        scan.threads = audit->markers;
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

    if (audit->mode != AUDIT_CONCURRENT)
        audit->root_bytes = roots_bytes_outside_heap(&pages);
    audit->root_bytes += ranges_bytes(&roots->always) + roots->stop.parked * THREAD_COST_BYTES +
                         roots->mappings * MAPPING_COST_BYTES;
    return complete ? NULL : mark_out_of_memory;
}

void mark_in_stop(struct audit *audit, page_finder *find_pages)
{
    struct roots roots;
    LOCAL_RANGES(unread);
    audit->failure = roots_stop(&roots, audit->patience_ns);
    if (!audit->failure)
        audit->failure = mark_from(audit, &roots, find_pages, &unread);
    audit->stop_failed = roots.stop.failure;
    audit->mappings = roots.mappings;
    audit->threads = roots.stop.parked + !own_thread_is_caller();
    audit->without_proc = !roots.listed || !roots.stop.confirmed;
    audit->pause_ns += roots_resume(&roots, &unread);
}
