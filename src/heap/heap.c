#include "heap/heap.h"

#include "base/options.h"
#include "base/report.h"
#include "base/stats.h"
#include "heap/large.h"
#include "heap/quarantine.h"
#include "heap/reclaim.h"
#include "heap/shelf.h"
#include "heap/small.h"
#include "heap/tables.h"
#include "os/aliases.h"
#include "os/arena.h"
#include "os/budget.h"
#include "os/bulletin.h"
#include "os/mte.h"
#include "os/pages.h"
#include "os/protections.h"

enum { MOSTLY = 2 }; /* one part in so many */

void heap_init(bool fast_paths)
{
    fast_paths &= !protects(tags);
    spans_init(fast_paths && option(on_free) == ON_FREE_ZERO);
    shelves_init();
    large_init();
    classes_init(fast_paths);
    bulletin_publish((struct bulletin_heap){&usage.allocated, &usage.freed_resident,
                                            &usage.freed_unmapped, &usage.released,
                                            &usage.unmapped});
}

/* Whether the block can come from what a thread keeps for itself. */
static bool is_plain(struct request request)
{
    return request.origin && request.pool == POOL_ORDINARY && classes.fast_limit && !segregation &&
           !span_zone.scattered && !option(census);
}

static void *allocate_large(struct request request)
{
    request.size += PADDING_BYTES;
    void *block = is_plain(request) && request.alignment <= page_bytes
                      ? cache_take_large(align_up(request.size, page_bytes), request.zeroed)
                      : NULL;
    return block ? block : large_allocate(request, false);
}

static void *allocate_ordinary(struct request request, unsigned index)
{
    if (!index)
        return allocate_large(request);
    struct bin *bin = cache_refill(request.pool * CLASS_COUNT + index);
    if (!bin)
        return NULL;
    void *block = bin_take_lowest(bin);
    if (request.zeroed) /* a stale write may have followed the wipe */
        small_wipe((void *)in_current_alias((uintptr_t)block), bin->slot_bytes);
    return block;
}

/* Page-aligned blocks share no page, and those that lose their pages in free must fault. */
static bool suits_a_ring(struct request request, size_t size)
{
    return is_plain(request) && request.alignment < SMALLEST_PAGE_BYTES &&
           size <= min_size(RING_MOST_BLOCK_BYTES, option(unmap_min)) && !rows_expect_sparse(size);
}

size_t heap_block_bytes(size_t size, size_t alignment)
{
    unsigned index = size_class_for(size, alignment);
    return index ? class_bytes[index] : align_up(size + PADDING_BYTES, page_bytes);
}

void *heap_allocate(struct request request)
{
    if (request.size > PTRDIFF_MAX)
        return NULL;
    unsigned index = size_class_for(request.size, request.alignment);
    size_t size = heap_block_bytes(request.size, request.alignment);
    if (!suits_a_ring(request, size))
        return allocate_ordinary(request, index);

    struct birthplace site =
        birthplace_of(request.origin, index ? index : CLASS_COUNT + floor_log2(size));
    void *block = cache_cut(site, size, request.alignment);
    if (block && request.zeroed)
        wipe_granules(block, size, true);
    if (!block && (block = allocate_ordinary(request, index)) &&
        cache_observe(site, (uintptr_t)block, size, !index) && index)
        heap_watch(heap_block_around((uintptr_t)block));
    return block;
}

struct block heap_block_around(uintptr_t address)
{
    address = untagged(mte_untagged(address));
    size_t in_zone = address - span_zone.start;
    if (in_zone >= load_acquire(&span_zone.top))
        return address - large_zone.start < large_zone.capacity ? large_around(address)
                                                                : chunk_block_around(address);
    struct slot slot;
    ptrdiff_t offset = slot_around(in_zone, &slot);
    if (offset < 0) {
        offset += (ptrdiff_t)slot.size;
        slot.state--;
    }
    uint8_t state = load_relaxed(slot.state);
    struct block block = {address - (size_t)offset,        slot.size,
                          state & ~SLOT_WATCHED,           slot.pool,
                          .watched = state & SLOT_WATCHED, .record = (void *)slot.state};
    return block.state == SLOT_ABSENT ? (struct block){0} : block;
}

void slot_quarantine_long(void *start, size_t wiped, slot_byte *state)
{
    slot_quarantine(start, wiped, state);
}

void cut_free_long(void *start, chunk_entry *place, uint32_t entry)
{
    cut_free(start, place, entry);
}

static bool free_large(struct extent *block)
{
    if (cache_keep_large(block)) /* no audit could have it before its row has turned */
        return false;
    size_t resident = large_quarantine(block);
    return !resident || cache_count_free(resident);
}

bool heap_quarantine(struct block block)
{
    if (block.large || block.watched)
        lifetimes_note_death(block.start);
    if (block.large || block.in_chunk) {
        struct extent *extent = block.large ? large_claim(block.start) : NULL;
        if (block.large ? !extent : !chunk_free(block))
            report_bug((void *)block.start, NULL, "double free of %p (%zu bytes)",
                       (void *)block.start, block.size); /* another thread was faster */
        return extent ? free_large(extent) : cache_count_free_in_chunk(block.size);
    }
    size_t wiped = option(on_free) == ON_FREE_ZERO ? block.size - classes.gap_bytes : 0;
    slot_quarantine_as(SLOT_QUARANTINED | (block.watched ? SLOT_WATCHED : 0),
                       (void *)in_current_alias(block.start), wiped, block.record);
    return cache_count_free(block.size);
}

void heap_watch(struct block block)
{
    if (block.in_chunk)
        chunk_watch(block);
    else if (!block.large)
        store_relaxed((slot_byte *)block.record, SLOT_LIVE | SLOT_WATCHED);
}

bool heap_size_is_possible(struct block block, size_t size, bool exact)
{
    size_t rounding = block.large || block.size > SMALL_MAX_BYTES ? page_bytes : 0;
    return size < block.size && (!exact || size + rounding + GRANULE_BYTES >= block.size / 2);
}

/* Where addresses are limited, a large block has at most this share to spare. */
enum { FRUGAL_SHARE = 64 };

static bool resize_in_place(struct block block, size_t size)
{
    bool frugal =
        block.large && budget_is_tight() && size + size / FRUGAL_SHARE + page_bytes < block.size;
    if (heap_size_suits(block.size, size) && !frugal)
        return true;
    bool stays_large = block.large && size >= classes.small_limit && size <= PTRDIFF_MAX;
    return stays_large && large_resize(block.start, size + PADDING_BYTES);
}

void *heap_resize(struct block block, size_t size, uintptr_t origin)
{
    size_t roomy = heap_size_with_headroom(block.size, size);
    if (block.large && budget_is_tight())
        roomy = min_size(roomy, max_size(size, size + size / FRUGAL_SHARE));
    if (resize_in_place(block, roomy))
        return (void *)block.start;

    /* A large block stays one, so that its pages can move. */
    struct request request = {roomy, GRANULE_BYTES, block.pool, false, block.large ? 0 : origin};
    void *moved = heap_allocate(request);
    if (!moved && resize_in_place(block, size))
        return (void *)block.start;
    request.size = size;
    if (!moved && !(moved = heap_allocate(request))) {
        if (size < block.size)
            return (void *)block.start;
        return block.large && size <= PTRDIFF_MAX
                   ? large_relocate(block.start, size + PADDING_BYTES)
                   : NULL;
    }

    if (block.large && size >= block.size && !span_around((uintptr_t)moved))
        large_transfer(block.start, (uintptr_t)moved, block.size);
    else
        memcpy((void *)in_current_alias((uintptr_t)moved), (void *)in_current_alias(block.start),
               min_size(size, block.size));
    return moved;
}

void heap_describe(struct markus_stats *stats)
{
    size_t allocated = load_relaxed(&usage.allocated);
    size_t freed = usage_freed_bytes();
    caches_correct_totals(&allocated, &freed);
    allocated -= segregation ? segregation->bytes_in_bins() : 0;
    stats->bytes_freed = freed;
    stats->bytes_released = load_relaxed(&usage.released);
    stats->bytes_quarantined = excess(freed, stats->bytes_released);
    stats->bytes_unmapped = load_relaxed(&usage.unmapped);
    stats->bytes_retired = stat_get(bytes_retired) + load_relaxed(&usage.retired);
    stats->bytes_live = excess(allocated, freed);
}

size_t heap_trim(void)
{
    if (!option(purge))
        return 0;
    size_t purged = segregation ? segregation->purge(true) : reclaim_caches(true);
    if (!segregation) {
        purged += shelves_purge(true);
        purged += shelves_retire_dead(MOSTLY, 0);
    }
    chunks_tidy();
    berths_unmap(false);
    zone_vacate(&span_zone);
    zone_vacate(&large_zone);
    purged += usage_purge(SIZE_MAX);
    tables_trim();
    if (budget_is_tight())
        heap_unmap_all();
    return purged;
}

void heap_purge_long_idle(bool shrinking)
{
    if (segregation) {
        segregation->purge(false);
    } else {
        reclaim_caches(false);
        shelves_purge(false);
        zone_vacate(&span_zone);
    }
    if (shrinking)
        shelves_retire_dead(MOSTLY, 0);
    zone_purge(&span_zone, zone_long_idle_bytes(&span_zone));
    zone_purge(&large_zone, zone_long_idle_bytes(&large_zone));
}

void heap_unmap_all(void)
{
    quarantine_unmap();
    zone_vacate(&large_zone);
    zone_unmap_free(&span_zone);
    zone_unmap_free(&large_zone);
}

void heap_for_each_lock(void (*action)(struct lock *))
{
    action(&caches_lock);
    if (segregation)
        action(segregation->lock);
    shelves_for_each_lock(action);
    action(&zones_mapping_lock);
    action(&span_zone.lock);
    action(&large_zone.lock);
    action(&berths_lock);
    action(&heap_arena.lock);
}
