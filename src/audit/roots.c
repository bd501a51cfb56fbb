#include "audit/roots.h"

#include "base/sys.h"
#include "heap/survey.h"
#include "os/aliases.h"
#include "os/aside.h"
#include "os/limits.h"
#include "os/unseen.h"
#include "world/remembered.h"

/* The remembered mappings serve for so many stops before they are listed again, and after a miss
 * they rest for as many as they have missed lately. */
enum { MOST_STOPS_PER_LISTING = 64, LONGEST_REST = 32 };
enum { REST_IF_SLOWER = 4, LONGEST_REST_IF_SLOWER = 256 };

enum { MANY_STACKS = 16 };
#define STACK_GROWTH_BYTES (64 * KIB)

/* What the last stop read, and a little below. */
static range_set last_pages;

static uint64_t listing_ns; /* the processor time that the last one took */

struct search {
    struct roots *roots;
    page_finder *find_pages;
    bool must_list;
    range_set hidden, heap;
    range_set stack_pointers; /* a byte each */
    const char *failure;
};

/* Only what we have mapped: in a small address space, the kernel puts other things beside it. */
static void hide(range_set *set, const range_set *hidden)
{
    ranges_subtract(set, hidden);
    for (size_t id = REGION_UNITS; id < REGION_COUNT; id++)
        ranges_remove(set, regions[id].start,
                      regions[id].start + load_relaxed(&regions[id].mapped));
}

static void find_threads(struct search *search)
{
    range_set *always = &search->roots->always;
    if (aside_origin())
        vector_push(&search->stack_pointers, {aside_origin(), aside_origin() + 1});
    struct thread_view view;
    for_each_thread (thread) {
        if (!stop_view(thread, &view))
            continue;
        if (view.registers.end)
            vector_push(always, view.registers);
        if (view.vectors.end)
            vector_push(always, view.vectors);
        if (view.stack_pointer)
            vector_push(&search->stack_pointers, {view.stack_pointer, view.stack_pointer + 1});
    }
    ranges_normalise(&search->stack_pointers);
}

/* Asking about a whole stack walks a page table of which a few entries are in use. */
static bool all_is_near_last_pages(struct roots *roots, const range_set *places)
{
    if (roots->stop.held + roots->stop.unknown + roots->stop.parked < MANY_STACKS)
        return false;
    LOCAL_RANGES(near);
    ranges_copy(&near, &last_pages);
    ranges_add(&near, regions[REGION_SPANS].start,
               regions[REGION_SPANS].start + layout_window_bytes());
    ranges_intersect(&near, places);
    bool all = written_all_within(&roots->memory, &near, &roots->pages);
    if (!all)
        vector_clear(&roots->pages);
    return all;
}

static void note_last_pages(const range_set *pages)
{
    vector_clear(&last_pages);
    for_each (range, pages)
        ranges_add(&last_pages, excess(range->start, STACK_GROWTH_BYTES), range->end);
}

/* A stack that is not among the written pages may be in a shared mapping, which takes a listing. */
static bool all_is_remembered(struct search *search)
{
    struct roots *roots = search->roots;
    LOCAL_RANGES(places);
    remembered_copy(&places);
    ranges_add(&places, regions[REGION_SPANS].start,
               regions[REGION_SPANS].start + layout_window_bytes());
    ranges_remove(&places, aliases.start, aliases.start + aliases.bytes);
    if (!all_is_near_last_pages(roots, &places) &&
        !written_all_within(&roots->memory, &places, &roots->pages))
        return false;
    ranges_copy(&places, &search->stack_pointers);
    ranges_subtract(&places, &roots->pages);
    return !places.count && !places.failed;
}

/* A listing asks about every resident page of every library, and counting looks harder at each page
 * of the heap. Which costs less depends on huge pages too, so both are timed. */
static bool find_without_listing(struct search *search)
{
    static unsigned hits, misses, resting = 1;
    if (resting || search->must_list) {
        resting -= resting > 0;
        return false;
    }
    uint64_t began = clock_ns(CLOCK_THREAD_CPUTIME_ID);
    bool hit = all_is_remembered(search);
    uint64_t listings = (clock_ns(CLOCK_THREAD_CPUTIME_ID) - began) / (listing_ns + 1);
    misses = hit ? misses / 2 : (unsigned)min_size(misses + 1, LONGEST_REST);
    resting = hit ? ++hits % MOST_STOPS_PER_LISTING == 0 : misses - 1;
    resting += (unsigned)min_size(listings * listings * REST_IF_SLOWER, LONGEST_REST_IF_SLOWER);
    if (!hit)
        vector_clear(&search->roots->pages);
    return hit;
}

static const char *find_by_listing(struct search *search)
{
    struct roots *roots = search->roots;
    struct memory *memory = &roots->memory;
    listing_read(memory);
    const char *failure = memory->listed ? NULL : remembered_mappings(&memory->visible);
    if (failure)
        return failure;
    if (!memory->listed) {
        ranges_unite(&memory->visible, &search->heap);
        ranges_unite(&memory->visible, &memory->writable);
    }
    hide(&memory->visible, &search->hidden);
    failure = search->find_pages ? search->find_pages(memory, &roots->pages)
                                 : written_pages(memory, &memory->visible, &roots->pages);
    if (failure || !memory->listed)
        return failure;

    /* A mapping that is read-only now can hold pointers only in the pages that were written. */
    for_each (mapping, &memory->anonymous)
        ranges_add(&memory->writable, mapping->start, mapping->end);
    ranges_unite(&memory->writable, &roots->pages);
    ranges_subtract(&memory->writable, &search->heap);
    remembered_replace(&memory->writable);
    return NULL;
}

/* Shared pages may have contents though we have never touched them, so these are read whole. */
static void find_shared_roots(struct search *search)
{
    struct roots *roots = search->roots;
    LOCAL_RANGES(shared);
    remembered_push_roots(&shared);
    for_each (mapping, &roots->memory.shared)
        if (ranges_overlap(&search->stack_pointers, mapping->start, mapping->end) &&
            mapping->start - aliases.start >= aliases.bytes)
            vector_push(&shared, *mapping);
    ranges_normalise(&shared);
    written_drop_missing(&shared);
    ranges_normalise(&roots->always);
    ranges_unite(&roots->always, &shared);
}

/* All that takes descriptors. */
static void look(void *argument)
{
    static size_t mappings;
    struct search *search = argument;
    struct memory *memory = &search->roots->memory;
    limits_count_processors(true);
    listing_open(memory);
    memory->mappings = mappings;
    if (find_without_listing(search)) {
        hide(&search->roots->pages, &search->hidden);
        survey_drop_shut(&search->roots->pages);
        memory->listed = true;
    } else {
        uint64_t began = clock_ns(CLOCK_THREAD_CPUTIME_ID);
        search->failure = find_by_listing(search);
        listing_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID) - began;
        mappings = memory->mappings;
    }
    listing_close(memory);
    find_shared_roots(search);
    if (!search->find_pages)
        note_last_pages(&search->roots->pages);
}

static const char *find_while_stopped(struct search *search)
{
    struct roots *roots = search->roots;
    find_threads(search);
    if (roots->stop.exposed)
        unseen_run(look, search);
    else
        look(search);
    if (aliases.bytes) /* a page of the spans may be mapped in any alias, or in none */
        ranges_unite(&roots->pages, &roots->memory.dense);
    bool failed = roots->pages.failed || roots->always.failed || roots->memory.dense.failed ||
                  roots->memory.shared.failed || search->stack_pointers.failed;
    return !search->failure && failed ? ranges_out_of_memory : search->failure;
}

const char *roots_stop(struct roots *roots, uint64_t patience_ns, enum curiosity curiosity,
                       page_finder *find_pages)
{
    *roots = (struct roots){0};
    /* Whoever insists on an audit may be short of mappings, which only a listing counts. */
    struct search search = {.roots = roots,
                            .find_pages = find_pages,
                            .must_list = find_pages || curiosity == CURIOUS_OF_ALL};

    /* Holding these, we stop no thread in the middle of changing what they guard. */
    lock_acquire(&registry_lock);
    survey_begin(&roots->memory.dense, &search.hidden);
    survey_add_mapped(&search.heap);
    roots->stop = stop_begin(patience_ns, curiosity);
    survey_end();
    const char *failure = roots->stop.failure ? roots->stop.failure : find_while_stopped(&search);
    ranges_release(&search.hidden);
    ranges_release(&search.heap);
    ranges_release(&search.stack_pointers);
    return failure;
}

void roots_keep_written_here(range_set *pages)
{
    struct memory memory = {0};
    LOCAL_RANGES(written);
    listing_open(&memory);
    written.failed |= written_pages(&memory, pages, &written) != NULL;
    listing_close(&memory);
    ranges_intersect(pages, &written);
}

static void sift(void *pages)
{
    roots_keep_written_here(pages);
}

void roots_keep_written(range_set *pages)
{
    unseen_run(sift, pages);
}

uint64_t roots_resume(struct roots *roots, const range_set *unread)
{
    if (!roots->memory.listed)
        remembered_drop(unread);
    listing_release(&roots->memory);
    ranges_release(&roots->always);
    ranges_release(&roots->pages);
    lock_release(&registry_lock);
    return stop_end(&roots->stop);
}

const char *roots_glimpse(struct memory *memory)
{
    *memory = (struct memory){0};
    LOCAL_RANGES(hidden);
    survey_begin(&memory->dense, &hidden);
    survey_end();
    listing_open(memory);
    if (memory->pagemap >= 0)
        listing_read(memory);
    if (!memory->listed)
        return "/proc cannot be read";
    hide(&memory->visible, &hidden);

    /* A ring's pages would have moved before the next round, so only the stop reads them. */
    ranges_remove(&memory->visible, regions[REGION_RING].start,
                  regions[REGION_RING].start + regions[REGION_RING].capacity);
    return memory->visible.failed || memory->dense.failed ? ranges_out_of_memory : NULL;
}

size_t roots_bytes_outside_heap(const range_set *pages)
{
    size_t bytes = 0;
    for_each (range, pages)
        bytes += layout_overlaps_blocks(range->start, 1) ? 0 : range->end - range->start;
    return bytes;
}
