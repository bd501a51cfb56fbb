#include "heap/heap.h"

#include "base/options.h"
#include "base/report.h"
#include "heap/large.h"
#include "heap/pool.h"
#include "heap/small.h"
#include "os/arena.h"
#include "os/facts.h"
#include "os/pages.h"

static size_t small_limit;

void heap_init(bool fast_paths)
{
    small_limit = min_size(option(unmap) ? option(unmap_min) : SIZE_MAX, SMALL_MAX_BYTES);
    spans_init(fast_paths && option(on_free) == ON_FREE_ZERO);
    pools_init();
    large_init();
    size_classes_open_fast_path(fast_paths ? small_limit : 0);
    facts_publish((struct facts_heap){&usage.allocated, &usage.freed_resident,
                                      &usage.freed_unmapped, &usage.released, &usage.unmapped});
}

static unsigned class_of_request(struct request request)
{
    /* Page-aligned blocks are the ones that programs protect and lock, so they share no page. */
    bool small = request.size < small_limit && request.alignment < min_size(page_bytes, UNIT_BYTES);
    return small ? size_class_for(request.size, request.alignment) : 0;
}

void *heap_allocate(struct request request)
{
    if (request.size > PTRDIFF_MAX)
        return NULL;
    unsigned index = class_of_request(request);
    if (!index)
        return large_allocate(request.size + PADDING_BYTES, request.alignment,
                              request.pool == POOL_POINTER_FREE, request.zeroed);

    struct bin *bin = cache_refill(request.pool * CLASS_COUNT + index);
    if (!bin)
        return NULL;
    void *block = bin_take_lowest(bin);
    if (request.zeroed) /* a stale write may have followed the wipe */
        small_wipe(block, bin->slot_bytes);
    return block;
}

static struct block large_block_around(uintptr_t address)
{
    struct block block = {0};
    lock_acquire(&large_zone.lock);
    const struct extent *extent = zone_extent_around(&large_zone, address);
    if (extent && extent->kind >= EXTENT_TAKEN && extent->kind <= EXTENT_QUARANTINED)
        block = (struct block){
            .start = extent->start,
            .size = extent->size,
            .state = extent->kind == EXTENT_LIVE ? SLOT_LIVE : SLOT_QUARANTINED,
            .pool = extent->pointer_free ? POOL_POINTER_FREE : POOL_ORDINARY,
        };
    lock_release(&large_zone.lock);
    return block;
}

struct block heap_block_around(uintptr_t address)
{
    if (address - large_zone.start < large_zone.capacity)
        return large_block_around(address);
    struct span *span = span_around(address);
    unsigned slot = span ? span_slot_of(span, address) : 0;
    if (!span || slot >= span->slots)
        return (struct block){0};
    return (struct block){span_slot_start(span, slot), span->slot_bytes,
                          load_relaxed(&span->states[slot]), span_pool(span), &span->states[slot]};
}

bool heap_quarantine(struct block block)
{
    if (!block.state_byte) {
        if (!large_quarantine(block.start)) /* another thread was faster */
            report_fatal("double free of %p (%zu bytes)", (void *)block.start, block.size);
        return true;
    }
    if (option(on_free) == ON_FREE_ZERO)
        small_wipe((void *)block.start, block.size);
    store_release(block.state_byte, SLOT_QUARANTINED);
    keep_visible(block.start);
    return cache_count_free(block.size);
}

bool heap_size_is_possible(struct block block, size_t size, bool exact)
{
    size_t rounding = block.state_byte ? 0 : page_bytes;
    return size < block.size && (!exact || size + rounding + GRANULE_BYTES >= block.size / 2);
}

static bool resize_in_place(struct block block, size_t size)
{
    if (heap_size_suits(block.size, size))
        return true;
    bool stays_large = !block.state_byte && size >= small_limit && size <= PTRDIFF_MAX;
    return stays_large && large_resize(block.start, size + PADDING_BYTES);
}

void *heap_resize(struct block block, size_t size)
{
    size_t roomy = heap_size_with_headroom(block.size, size);
    if (resize_in_place(block, roomy))
        return (void *)block.start;

    struct request request = {roomy, GRANULE_BYTES, block.pool, false};
    void *moved = heap_allocate(request);
    if (!moved && resize_in_place(block, size))
        return (void *)block.start;
    request.size = size;
    if (!moved && !(moved = heap_allocate(request)))
        return size < block.size ? (void *)block.start : NULL;

    if (!block.state_byte && size >= block.size && !span_around((uintptr_t)moved))
        large_transfer(block.start, (uintptr_t)moved, block.size);
    else
        memcpy(moved, (void *)block.start, min_size(size, block.size));
    return moved;
}

void heap_describe(struct markus_stats *stats)
{
    size_t allocated = load_relaxed(&usage.allocated);
    size_t freed = load_relaxed(&usage.freed_resident) + load_relaxed(&usage.freed_unmapped);
    caches_correct_totals(&allocated, &freed);
    stats->bytes_freed = freed;
    stats->bytes_released = load_relaxed(&usage.released);
    stats->bytes_quarantined = excess(freed, stats->bytes_released);
    stats->bytes_unmapped = load_relaxed(&usage.unmapped);
    stats->bytes_live = excess(allocated, freed);
}

size_t heap_trim(void)
{
    size_t purged = pools_purge();
    return purged + usage_purge(SIZE_MAX);
}

void heap_unmap_free(void)
{
    struct zone *zones[] = {&span_zone, &large_zone};
    for (size_t i = 0; i < COUNT(zones); i++) {
        zone_purge(zones[i], SIZE_MAX);
        zone_unmap_clean(zones[i]);
    }
}

void heap_for_each_lock(void (*action)(struct lock *))
{
    action(&caches_lock);
    pools_for_each_lock(action);
    action(&span_zone.lock);
    action(&large_zone.lock);
    action(&heap_arena.lock);
}
