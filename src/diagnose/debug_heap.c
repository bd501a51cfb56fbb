#include "diagnose/debug_heap.h"

#include "base/stats.h"
#include "base/sys.h"
#include "diagnose/images.h"
#include "diagnose/laps.h"
#include "diagnose/remains.h"
#include "diagnose/unwind.h"
#include "os/extras.h"

#include <string.h>

/* Arena n has slots of 16 << n bytes, in the first 4 KiB of each page. */
enum { SHARED_BYTES = 4096, MOST_SLOT_BYTES = GRANULE_BYTES << (ARENAS - 1) };
enum { SLOT_WORDS = SHARED_BYTES / GRANULE_BYTES / 64 };

enum { FIRST_LAP_PAGES = 64, USUAL_LAP_PAGES = 1024, PRIVATE_LAP_PAGES = 4096, BATCH_PAGES = 64 };
enum { PAGES_PER_LAP_IN_USE = 4 };
enum { ADVICE_POPULATE_READ = 22 }; /* newer than some supported headers */

/* In a new process, glibc writes to its streams and tables before we can give it its own arenas. */
enum { GLIBC_PRIVATE_FROM_BYTES = 128 };

/* The kernel copies a private page only when it is written, but we must copy every shared one. So
 * after the start and after each fork, this many small blocks get private pages, within a limit. */
enum { UNSHARED_AFTER_FORK = 8192, MOST_UNSHARED_BYTES = 128 * MIB };
static size_t unshared_wanted = UNSHARED_AFTER_FORK, unshared_live;

struct slots {
    uint64_t taken[SLOT_WORDS];
};

/* Each lap hands out one slot from every page of its arena that has one. */
static struct source {
    struct lap *lap;
    size_t next, populated; /* pages of that lap */
    size_t pages, live;     /* of the arena */
    bool failed;
} sources[ARENAS], brief_source, lasting_source; /* the last two are private */

/* One survivor keeps the page tables of its whole lap, which each fork must copy. So a site that
 * has many live blocks puts them in laps apart. Sites may share a count. */
enum { SITE_COUNT_BITS = 12, LASTING_FROM_BLOCKS = 16 };
static uint32_t live_by_site[1 << SITE_COUNT_BITS];

static uint32_t *live_of(uint32_t site)
{
    return &live_by_site[site * GOLDEN_RATIO >> (64 - SITE_COUNT_BITS)];
}

static size_t slot_bytes(unsigned arena)
{
    return (size_t)GRANULE_BYTES << arena;
}

static struct slots *slots_of(unsigned arena, size_t page)
{
    return (struct slots *)regions[REGION_DEBUG_SLOTS].start + page * ARENAS + arena;
}

/* Any survivor keeps its lap, and each lap is a mapping. So the more there are, the longer. */
static size_t least_lap_pages(void)
{
    return laps_in_use() * PAGES_PER_LAP_IN_USE;
}

static bool begin_lap(struct source *source, unsigned arena, size_t pages)
{
    struct lap *lap = lap_begin(arena, pages, page_bytes);
    if (!lap)
        return false;
    if (source->lap)
        lap_leave(source->lap);
    *source = (struct source){lap, .pages = pages, .live = source->live};
    return true;
}

static NOINLINE bool begin_shared_lap(unsigned arena)
{
    struct source *source = &sources[arena];
    size_t for_live = source->live * slot_bytes(arena) / SHARED_BYTES * 3 / 2;
    size_t pages = max_size(clamp_size(source->pages * 5 / 4, FIRST_LAP_PAGES, USUAL_LAP_PAGES),
                            max_size(source->pages, max_size(for_live, least_lap_pages())));
    source->failed = source->failed || pages > MOST_ARENA_PAGES ||
                     !region_grow(REGION_DEBUG_SLOTS, pages * ARENAS * sizeof(struct slots)) ||
                     !begin_lap(source, arena, pages);
    return !source->failed;
}

/* Each page starts its search elsewhere, or all blocks would compete for one line of the cache. */
static bool take_slot(unsigned arena, size_t page, size_t *slot)
{
    uint64_t *taken = slots_of(arena, page)->taken;
    size_t count = SHARED_BYTES / slot_bytes(arena), first = page * 5 & (count - 1);
    for (size_t seen = 0; seen < count;) {
        size_t at = (first + seen) & (count - 1), in_word = min_size(64 - at % 64, count - at);
        uint64_t vacant = ~taken[at / 64] >> at % 64;
        if (vacant && lowest_bit(vacant) < in_word) {
            *slot = at + lowest_bit(vacant);
            taken[*slot / 64] |= (uint64_t)1 << *slot % 64;
            return true;
        }
        seen += in_word;
    }
    return false;
}

static uintptr_t take_shared(unsigned arena, struct lap **lap)
{
    struct source *source = &sources[arena];
    size_t page, slot;
    do {
        if (source->next == source->pages && !begin_shared_lap(arena))
            return 0;
        page = source->next++;
    } while (!take_slot(arena, page, &slot));

    uintptr_t start = source->lap->start + page * page_bytes;
    if (page >= source->populated) {
        source->populated = min_size(page + BATCH_PAGES, source->pages);
        sys(madvise, start, (source->populated - page) * page_bytes, ADVICE_POPULATE_READ);
    }
    source->live++;
    *lap = source->lap;
    (*lap)->users++;
    start += slot * slot_bytes(arena);
    return (uintptr_t)memset((void *)start, 0, slot_bytes(arena));
}

static size_t pages_for(size_t size)
{
    return align_up(max_size(size, 1), page_bytes) / page_bytes;
}

static uintptr_t take_private(struct request request, uint32_t site, struct lap **lap)
{
    struct source *source = *live_of(site) < LASTING_FROM_BLOCKS ? &brief_source : &lasting_source;
    size_t pages = pages_for(request.size), alignment = max_size(request.alignment, page_bytes);
    size_t roomy = pages + alignment / page_bytes - 1;
    if (roomy > PRIVATE_LAP_PAGES / 4) {
        *lap = lap_begin(PRIVATE, pages, alignment);
        return *lap ? (*lap)->start : 0;
    }
    if (source->next + roomy > source->pages &&
        !begin_lap(source, PRIVATE, max_size(PRIVATE_LAP_PAGES, least_lap_pages())))
        return 0;
    *lap = source->lap;
    (*lap)->users++;
    uintptr_t start = align_up((*lap)->start + source->next * page_bytes, alignment);
    source->next = (start - (*lap)->start) / page_bytes + pages;
    return start;
}

static bool should_share(struct request request, size_t need, const void *caller)
{
    if (need > MOST_SLOT_BYTES)
        return false;
    if (unshared_wanted && unshared_live * page_bytes < MOST_UNSHARED_BYTES) {
        unshared_wanted--;
        return false;
    }
    return request.size < GLIBC_PRIVATE_FROM_BYTES || !image_is_glibc((uintptr_t)caller);
}

void debug_heap_note_fork(void)
{
    unshared_wanted = UNSHARED_AFTER_FORK;
}

void *debug_heap_allocate(struct request request, const void *caller, uint32_t site)
{
    size_t need = max_size(max_size(request.size, request.alignment), GRANULE_BYTES);
    if (need > regions[REGION_LARGE].capacity)
        return NULL;
    bool shared = should_share(request, need, caller);
    struct lap *lap = NULL;
    uintptr_t start = shared ? take_shared(floor_log2(2 * need - 1) - GRANULE_SHIFT, &lap) : 0;
    if (!start && !(start = take_private(request, site, &lap)))
        return NULL;
    lap->blocks++;
    ++*live_of(site);
    unshared_live += lap->arena == PRIVATE && request.size <= MOST_SLOT_BYTES;
    stat_add(bytes_live, request.size);
    *page_of(start) =
        (struct page){site, 0, request.size, start & (page_bytes - 1), PAGE_LIVE, false};
    return (void *)start;
}

static void vacate_slot(const struct lap *lap, uintptr_t start)
{
    size_t slot = (start & (page_bytes - 1)) / slot_bytes(lap->arena);
    slots_of(lap->arena, (start - lap->start) / page_bytes)->taken[slot / 64] &=
        ~((uint64_t)1 << slot % 64);
    sources[lap->arena].live--;
}

bool debug_heap_free(const void *address, uint32_t site)
{
    uintptr_t start = (uintptr_t)address;
    struct lap *lap = lap_around(start);
    struct page *page = page_of(start);
    if (page->state != PAGE_LIVE)
        return false;
    --*live_of(page->allocated);
    page->freed = site;
    page->state = PAGE_FREED;
    size_t size = page->size;
    if (size <= MOST_SLOT_BYTES)
        remains_keep(start, size);
    lap_close(lap, align_down(start, page_bytes), pages_for(size) * page_bytes);
    if (lap->arena != PRIVATE)
        vacate_slot(lap, start);
    else
        unshared_live -= size <= MOST_SLOT_BYTES;
    stat_add(bytes_live, -size);
    stat_add(bytes_freed, size);
    stat_add(bytes_released, size);
    lap_leave(lap);
    return true;
}

bool debug_heap_has(uintptr_t address)
{
    return lap_around(address);
}

bool debug_heap_has_forgotten(uintptr_t address)
{
    const struct lap *lap = lap_around(address);
    return lap && lap->forgotten;
}

struct placed debug_heap_around(uintptr_t address, struct site_note *sites)
{
    const struct lap *lap = lap_around(address);
    if (!lap || lap->forgotten)
        return (struct placed){0};
    uintptr_t first = align_down(address, page_bytes);
    while (lap->arena == PRIVATE && first > lap->start && page_of(first)->state == PAGE_UNUSED)
        first -= page_bytes;
    struct page page = *page_of(first);
    size_t size = pages_for(page.size) * page_bytes;
    if (page.state == PAGE_UNUSED || address - first >= size)
        return (struct placed){0};
    if (sites)
        *sites = (struct site_note){page.allocated, page.freed};
    enum slot_state state = page.state == PAGE_LIVE ? SLOT_LIVE : SLOT_QUARANTINED;
    return (struct placed){
        first + page.offset, page.size, {.start = first, .size = size, .state = state}};
}

bool debug_heap_pardon(uintptr_t address)
{
    struct placed block = debug_heap_around(address, NULL);
    if (!block.start)
        return pages_renew(align_down(address, page_bytes), page_bytes);
    char byte;
    if (unwind_peek(address, &byte, 1)) /* another thread was faster */
        return true;
    if (!pages_renew(block.around.start, block.around.size))
        return false;
    remains_restore(block.start);
    return true;
}

void debug_heap_each_live(bool (*visit)(uintptr_t start, size_t size, void *), void *context)
{
    for (const struct lap *lap = NULL; (lap = lap_after(lap));) {
        const struct page *pages = page_of(lap->start);
        for (size_t i = 0; lap->users && i < lap->pages; i += pages_for(pages[i].size))
            if (pages[i].state == PAGE_LIVE &&
                !visit(lap->start + i * page_bytes + pages[i].offset, pages[i].size, context))
                return;
    }
}
