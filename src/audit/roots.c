#include "audit/roots.h"

#include "base/sys.h"
#include "heap/survey.h"
#include "os/aside.h"
#include "os/maps_parser.h"
#include "os/pages.h"
#include "os/sandbox.h"
#include "scan/kernel.h"
#include "world/remembered.h"

/* One query covers neighbours that only a guard page or so separates. */
#define NEAR_BYTES (64 * KIB)

/* An anonymous mapping this large is worth a query of its own, which is a quicker one. */
#define OWN_QUERY_BYTES (256 * KIB)

/* With no way to tell which pages exist, reading more than this would do the program real harm. */
#define MOST_BLIND_BYTES (64 * GIB)

static const char *const out_of_memory = "there is no memory left to describe the roots";

struct listing {
    struct roots *roots;
    range_set shared;
    range_set writable; /* or written: what to remember for when /proc has gone */
};

static void take_mapping(const struct mapping *mapping, void *context)
{
    struct listing *listing = context;
    if (mapping->special || !(mapping->readable || mapping->writable) ||
        mapping->end > ADDRESS_MASK)
        return;
    if (mapping->shared) {
        vector_push(&listing->shared, {mapping->start, mapping->end});
        return;
    }
    if (mapping->writable || mapping->anonymous)
        ranges_add(&listing->writable, mapping->start, mapping->end);
    if (mapping->unwritten)
        return;
    ranges_add(&listing->roots->visible, mapping->start, mapping->end);
    if (mapping->anonymous)
        vector_push(&listing->roots->anonymous, {mapping->start, mapping->end});
}

static bool read_listing(const char *path, struct listing *listing)
{
    int fd = sys_open(path, O_RDONLY);
    if (fd < 0)
        return false;
    struct maps_parser parser = {.found = take_mapping, .context = listing};
    char text[16 * KIB];
    long got;
    while ((got = sys_read(fd, text, sizeof text)) > 0)
        maps_parser_feed(&parser, text, (size_t)got);
    sys(close, fd);
    listing->roots->mappings = parser.mappings;
    if (maps_parser_finish(&parser) && got == 0 && parser.mappings)
        return true;
    listing->roots->visible.count = listing->roots->anonymous.count = 0;
    listing->shared.count = listing->writable.count = 0;
    return false;
}

/* smaps is slow, but stands in for the pagemap by telling which mappings were never written. */
static void list_mappings(struct listing *listing)
{
    struct roots *roots = listing->roots;
    bool brokered = sandbox_is_brokered();
    roots->pagemap = brokered ? -EACCES : pagemap_open();
    bool detailed = roots->pagemap < 0;

    /* /proc/self names the first thread, which has no mappings once it has exited. qemu-user makes
     * that listing up, and leaves mappings out if it also makes up the page size. */
    bool incomplete = !detailed && pagemap_has_smaller_pages(roots->pagemap);
    roots->listed =
        (!incomplete && read_listing(detailed ? "/proc/self/smaps" : "/proc/self/maps", listing)) ||
        (!brokered &&
         read_listing(detailed ? "/proc/thread-self/smaps" : "/proc/thread-self/maps", listing));
}

static void add_stack_if_shared(struct roots *roots, const range_set *shared, uintptr_t pointer)
{
    size_t index = ranges_find(shared, pointer);
    if (index < shared->count && shared->at[index].start <= pointer)
        vector_push(&roots->always, shared->at[index]);
}

static void find_always_read(struct roots *roots, const range_set *shared)
{
    remembered_push_roots(&roots->always);
    add_stack_if_shared(roots, shared, aside_origin());
    for (const struct thread *thread = all_threads; thread; thread = thread->next) {
        const ucontext_t *context = stop_context_of(thread);
        if (!context)
            continue;
        vector_push(&roots->always,
                    {(uintptr_t)context, align_up(arch_context_end(context), sizeof(void *))});
        add_stack_if_shared(roots, shared, arch_context_sp(context));
    }
    ranges_normalise(&roots->always);
    roots->always.failed |= shared->failed;
}

static const char *find_while_stopped(struct roots *roots)
{
    struct listing listing = {.roots = roots};
    const char *failure = NULL;
    list_mappings(&listing);
    if (roots->listed) {
        for (size_t id = REGION_SPANS; id <= REGION_LARGE; id++)
            ranges_remove(&listing.writable, regions[id].start,
                          regions[id].start + regions[id].capacity);
        remembered_replace(&listing.writable);
    } else {
        failure = remembered_mappings(&roots->visible);
        survey_add_mapped(&roots->visible);
    }
    find_always_read(roots, &listing.shared);
    ranges_release(&listing.shared);
    ranges_release(&listing.writable);
    return failure;
}

static const char *finish(struct roots *roots, const range_set *hidden)
{
    ranges_subtract(&roots->visible, hidden);
    return roots->visible.failed || roots->spans.failed || roots->always.failed ? out_of_memory
                                                                                : NULL;
}

const char *roots_stop(struct roots *roots, uint64_t patience_ns)
{
    *roots = (struct roots){.pagemap = -1};
    LOCAL_RANGES(hidden);

    /* Holding these, we stop no thread in the middle of changing what they guard. */
    lock_acquire(&registry_lock);
    survey_begin(&roots->spans, &hidden);
    roots->stop = stop_begin(patience_ns);
    const char *failure = roots->stop.failure ? roots->stop.failure : find_while_stopped(roots);
    survey_end();
    return failure ? failure : finish(roots, &hidden);
}

uint64_t roots_resume(struct roots *roots, const range_set *unread)
{
    if (!roots->listed)
        remembered_drop(unread);
    roots_release(roots);
    lock_release(&registry_lock);
    return stop_end(&roots->stop);
}

const char *roots_glimpse(struct roots *roots)
{
    *roots = (struct roots){.pagemap = -1};
    LOCAL_RANGES(hidden);
    survey_begin(&roots->spans, &hidden);
    survey_end();

    struct listing listing = {.roots = roots};
    list_mappings(&listing);
    ranges_release(&listing.shared);
    ranges_release(&listing.writable);
    return roots->listed && roots->pagemap >= 0 ? finish(roots, &hidden) : "/proc cannot be read";
}

void roots_release(struct roots *roots)
{
    if (roots->pagemap >= 0)
        sys(close, roots->pagemap);
    roots->pagemap = -1;
    ranges_release(&roots->visible);
    ranges_release(&roots->spans);
    ranges_release(&roots->always);
    ranges_release(&roots->anonymous);
}

/* Asks in the best way that works. Returns false if none does. */
static bool ask_kernel(int pagemap, bool extras, enum page_query query, struct range range,
                       range_set *found)
{
    static bool scan_is_missing;
    if (pagemap >= 0 && extras && !scan_is_missing) {
        long error = pagemap_scan(pagemap, query, range, found);
        if (!error)
            return true;
        scan_is_missing = error == -ENOTTY || error == -ENOSYS;
    }
    return (pagemap >= 0 && pagemap_read(pagemap, range, found) == 0) ||
           (extras && pagemap_guess(range, found) == 0);
}

/* Returns the bytes about which the kernel would not say, all of which count as written. */
static size_t ask_about(int pagemap, bool extras, enum page_query query, const range_set *asked,
                        range_set *found)
{
    LOCAL_RANGES(answer);
    size_t blind_bytes = 0;
    for (size_t i = 0; i < asked->count; i++) {
        struct range near = asked->at[i];
        while (i + 1 < asked->count && asked->at[i + 1].start - near.end <= NEAR_BYTES)
            near.end = asked->at[++i].end;
        near = (struct range){align_down(near.start, page_bytes), align_up(near.end, page_bytes)};
        if (!ask_kernel(pagemap, extras, query, near, &answer)) {
            ranges_add(&answer, near.start, near.end);
            blind_bytes += near.end - near.start;
        }
    }
    ranges_intersect(&answer, asked);
    ranges_unite(found, &answer);
    return blind_bytes;
}

const char *roots_written_pages(const struct roots *roots, const range_set *ranges,
                                range_set *found)
{
    /* Spans are nearly all resident, and the scan knows which parts are in use. */
    LOCAL_RANGES(rest);
    ranges_copy(&rest, ranges);
    ranges_intersect(&rest, &roots->spans);
    ranges_unite(found, &rest);
    ranges_copy(&rest, ranges);
    ranges_subtract(&rest, &roots->spans);

    LOCAL_RANGES(anonymous);
    for_each (mapping, &roots->anonymous)
        if (mapping->end - mapping->start >= OWN_QUERY_BYTES)
            ranges_add(&anonymous, mapping->start, mapping->end);
    ranges_intersect(&anonymous, &rest);
    ranges_subtract(&rest, &anonymous);

    bool extras = sandbox_allows_extras();
    size_t blind_bytes = ask_about(roots->pagemap, extras, PAGES_EXISTING, &anonymous, found) +
                         ask_about(roots->pagemap, extras, PAGES_OWN, &rest, found);
    if (blind_bytes > MOST_BLIND_BYTES)
        return "the mappings are too large to read whole, and /proc does not say which pages exist";
    return found->failed ? out_of_memory : NULL;
}

size_t roots_bytes_outside_heap(const range_set *pages)
{
    size_t bytes = 0;
    for_each (range, pages)
        bytes += layout_overlaps_blocks(range->start, 1) ? 0 : range->end - range->start;
    return bytes;
}
