#include "world/tracker.h"

#include "base/options.h"
#include "base/report.h"
#include "base/sys.h"
#include "os/pagemap.h"
#include "os/pages.h"
#include "os/protections.h"
#include "os/sandbox.h"
#include "os/work.h"
#include "world/written.h"

#include <linux/userfaultfd.h>
#include <sys/ioctl.h>

/* Newer than some supported headers. */
enum { USER_MODE_ONLY = 1, FEATURE_WP_UNPOPULATED = 1 << 13, FEATURE_WP_ASYNC = 1 << 15 };
enum { CLOSE_IN_OWN_TABLE = 2 };

/* A mapping with fewer written bytes is cheaper to read in the stop than to track. */
#define WORTH_TRACKING_BYTES (128 * KIB)
#define LONG_RUN_BYTES (32 * KIB)
#define BRIDGED_BYTES (256 * KIB)

/* The kernel holds the mapping lock for a whole call, which keeps the program's mmap waiting. */
#define MOST_BYTES_PER_CALL (32 * MIB)
#define SURELY_SPARSE_BYTES (256 * GIB)

static int descriptor = -1;
static _Atomic bool is_open, has_worked, has_registered;
struct lock tracker_split_lock = LOCK_OF_RANK(LOCK_REGISTRY);

/* What we have registered and not seen replaced. Another userfaultfd's pages are never in here. */
static range_set tracked;
static range_set visible_before;
static range_set absent; /* as of the last tracker_changes */

static const char *const pagemap_failed = "the kernel does not say which pages were written";

static long track(struct range range)
{
    struct uffdio_register request = {.range = {range.start, range.end - range.start},
                                      .mode = UFFDIO_REGISTER_MODE_WP};
    return sys(ioctl, descriptor, UFFDIO_REGISTER, &request);
}

static bool track_mapping(struct range mapping)
{
    atomic_store(&has_registered, true);
    lock_acquire(&tracker_split_lock);
    long error = track(mapping);
    lock_release(&tracker_split_lock);
    return !error;
}

static void untrack(struct range range)
{
    struct uffdio_range request = {range.start, range.end - range.start};
    lock_acquire(&tracker_split_lock);
    sys(ioctl, descriptor, UFFDIO_UNREGISTER, &request);
    lock_release(&tracker_split_lock);
}

static size_t count_bytes(int pagemap, enum page_query query, struct range range)
{
    LOCAL_RANGES(found);
    return pagemap_scan(pagemap, query, range, &found) || found.failed ? SIZE_MAX
                                                                       : ranges_bytes(&found);
}

/* Other mechanisms fail in silence, so trust nothing that has not seen a write. */
static bool sees_a_write(void)
{
    uintptr_t start = layout_scratch_page(SCRATCH_FOR_TRACKER);
    struct range page = {start, start + page_bytes};
    if (pages_map(page.start, page_bytes, PAGES_FOR_METADATA))
        return false;
    int pagemap = pagemap_open();
    *(volatile char *)page.start = 1;
    bool armed = track(page) == 0 && count_bytes(pagemap, PAGES_REARMED, page) == page_bytes &&
                 count_bytes(pagemap, PAGES_UNARMED, page) == 0;
    *(volatile char *)page.start = 2;
    bool seen = armed && count_bytes(pagemap, PAGES_UNARMED, page) == page_bytes;
    sys(close, pagemap);
    pages_unmap(page.start, page_bytes);
    return seen;
}

/* Returns what is missing, or NULL. */
static const char *try_to_open(void)
{
    if (!sandbox_allows(EXTRA_TRACKER))
        return "its system calls are not allowed";
    if (sys(close_range, 0, ~0U, CLOSE_IN_OWN_TABLE) < 0)
        return "close_range is refused";
    report_defer_on_this_thread();
    descriptor = (int)sys(userfaultfd, O_CLOEXEC | USER_MODE_ONLY);
    if (descriptor < 0)
        return "userfaultfd is refused";
    struct uffdio_api api = {.api = UFFD_API,
                             .features = FEATURE_WP_ASYNC | FEATURE_WP_UNPOPULATED};
    if (sys(ioctl, descriptor, UFFDIO_API, &api) < 0)
        return "it needs Linux 6.7 or later";
    return sees_a_write() ? NULL : "it did not see a test write";
}

void tracker_open(void)
{
    const char *missing = option(tracker) == TRACKER_NONE ? ""
                          : protects(tags) ? "it would miss writes through a tag's alias"
                                           : try_to_open();
    if (missing)
        tracker_close(true);
    if (missing && option(tracker) == TRACKER_USERFAULTFD)
        report_once("tracker=userfaultfd ignored: %s", missing);
    atomic_store(&is_open, !missing);
    atomic_store(&has_worked, !missing);
}

void tracker_close(bool ours)
{
    if (ours && descriptor >= 0)
        sys(close, descriptor);
    if (!ours)
        lock_break(&tracker_split_lock);
    descriptor = -1;
    atomic_store(&is_open, false);
    vector_clear(&tracked);
    vector_clear(&visible_before);
}

bool tracker_is_open(void)
{
    return atomic_load(&is_open);
}

const char *tracker_name(void)
{
    return atomic_load(&has_worked) ? "userfaultfd" : "none";
}

bool tracker_may_have_split(void)
{
    return atomic_load(&has_registered);
}

static struct range cut_piece(struct range *rest)
{
    struct range piece = *rest;
    if (piece.end - piece.start < SURELY_SPARSE_BYTES)
        piece.end =
            min_size(piece.end, align_down(piece.start, MOST_BYTES_PER_CALL) + MOST_BYTES_PER_CALL);
    rest->start = piece.end;
    return piece;
}

/* Closes the short gaps in a set, since a call costs as much as passing over a hundred pages. */
static void bridge(range_set *set)
{
    size_t kept = 0;
    for_each (range, set)
        if (kept && range->start - set->at[kept - 1].end <= BRIDGED_BYTES)
            set->at[kept - 1].end = range->end;
        else
            set->at[kept++] = *range;
    set->count = kept;
}

/* Asks about those pieces of `ranges` that overlap `where`. */
static bool ask(int pagemap, enum page_query query, const range_set *ranges, const range_set *where,
                range_set *found)
{
    LOCAL_RANGES(answer);
    for_each (range, ranges)
        for (struct range rest = *range; rest.start < rest.end;) {
            struct range piece = cut_piece(&rest);
            if (ranges_overlap(where, piece.start, piece.end) &&
                (!work_step() || pagemap_scan(pagemap, query, piece, &answer)))
                return false;
        }
    ranges_unite(found, &answer);
    return !ranges->failed && !found->failed;
}

/* Leaves in `ranges` only the pages that do not exist. */
static bool keep_absent(const struct memory *memory, range_set *ranges)
{
    LOCAL_RANGES(asked);
    LOCAL_RANGES(existing);
    ranges_copy(&asked, ranges);
    bridge(&asked);
    bool answered = ask(memory->pagemap, PAGES_EXISTING, &asked, &asked, &existing);
    ranges_subtract(ranges, &existing);
    return answered;
}

/* The quick query also names pages that do not exist. Long runs of those are neither read nor
 * armed, since either would give them page tables. In dense memory, the scan skips them anyway. */
static bool find_written(const struct memory *memory, range_set *written)
{
    if (!ask(memory->pagemap, PAGES_UNARMED, &tracked, &tracked, written))
        return false;
    vector_clear(&absent);
    for_each (run, written)
        if (run->end - run->start >= LONG_RUN_BYTES)
            ranges_add(&absent, run->start, run->end);
    ranges_subtract(&absent, &memory->dense);
    if (!keep_absent(memory, &absent))
        return false;
    ranges_subtract(written, &absent);
    return !written->failed;
}

const char *tracker_changes(const struct memory *memory, range_set *changed)
{
    /* mremap and MAP_FIXED end the tracking of a range without a word. */
    LOCAL_RANGES(replaced);
    if (!ask(memory->pagemap, PAGES_UNTRACKED, &tracked, &tracked, &replaced))
        return pagemap_failed;
    ranges_subtract(&tracked, &replaced);

    LOCAL_RANGES(watched);
    ranges_copy(&watched, &tracked);
    ranges_intersect(&watched, &visible_before);
    ranges_copy(&visible_before, &memory->visible);
    LOCAL_RANGES(written);
    if (!find_written(memory, &written))
        return pagemap_failed;
    ranges_intersect(&written, &memory->visible);
    ranges_unite(changed, &written);

    LOCAL_RANGES(unwatched);
    ranges_copy(&unwatched, &memory->visible);
    ranges_subtract(&unwatched, &watched);
    return written_pages(memory, &unwatched, changed);
}

static size_t bytes_within(const range_set *set, struct range range)
{
    size_t bytes = 0;
    for (size_t i = ranges_find(set, range.start); i < set->count && set->at[i].start < range.end;
         i++)
        bytes += min_size(set->at[i].end, range.end) - max_size(set->at[i].start, range.start);
    return bytes;
}

/* Pages that were moved here may look armed already, so all that exist count as changed. */
static const char *track_new_mappings(const struct memory *memory, range_set *changed)
{
    LOCAL_RANGES(untracked);
    ranges_copy(&untracked, changed);
    ranges_subtract(&untracked, &tracked);
    LOCAL_RANGES(added);
    for_each (mapping, &memory->anonymous)
        if (bytes_within(&untracked, *mapping) >= WORTH_TRACKING_BYTES && track_mapping(*mapping))
            ranges_add(&added, mapping->start, mapping->end);
    ranges_unite(&tracked, &added);
    ranges_intersect(&added, &memory->visible);
    const char *failure = written_pages(memory, &added, changed);
    ranges_subtract(&added, changed);
    ranges_unite(&absent, &added);
    return failure;
}

const char *tracker_arm(const struct memory *memory, const range_set *spared, range_set *changed)
{
    const char *failure = track_new_mappings(memory, changed);
    if (failure)
        return failure;
    LOCAL_RANGES(stretches);
    ranges_copy(&stretches, &tracked);
    ranges_intersect(&stretches, &memory->visible);
    ranges_subtract(&stretches, spared);

    /* A call for each page of a sparse block would cost more than arming what lies between, though
     * that is then named too, and has to be asked about again. */
    LOCAL_RANGES(between);
    ranges_copy(&between, &stretches);
    ranges_subtract(&stretches, &absent);
    bridge(&stretches);
    ranges_intersect(&stretches, &between);
    ranges_intersect(&between, &absent);
    ranges_intersect(&between, &stretches);
    LOCAL_RANGES(named);
    if (!ask(memory->pagemap, PAGES_REARMED, &stretches, changed, &named))
        return pagemap_failed;
    ranges_intersect(&between, &named);
    if (!keep_absent(memory, &between))
        return pagemap_failed;
    ranges_subtract(&named, &between);
    ranges_unite(changed, &named);
    return changed->failed ? pagemap_failed : NULL;
}

void tracker_let_go(void)
{
    for_each (range, &tracked)
        for (struct range rest = *range; rest.start < rest.end; work_step())
            untrack(cut_piece(&rest));
    ranges_release(&tracked);
    ranges_release(&visible_before);
}
