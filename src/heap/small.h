/* The fast paths of malloc and free. They take no lock and make no atomic step. Whatever is
 * unusual, from an empty bin to a double free, is left untouched for the slow path in heap.h. */
#ifndef MARKUS_HEAP_SMALL_H
#define MARKUS_HEAP_SMALL_H

#include "heap/cache.h"
#include "heap/retire.h"
#include "heap/segregation.h"

#include <string.h>

ALWAYS_INLINE void *bin_hand_out(struct bin *bin, size_t slot)
{
    uintptr_t block = bin->start + slot * bin->slot_bytes;
    store_relaxed(&bin->states[slot], SLOT_LIVE);
    if (!block)
        __builtin_unreachable();
    return (void *)block;
}

ALWAYS_INLINE void *bin_take_lowest(struct bin *bin)
{
    uint64_t free_slots = bin->free_slots;
    bin->free_slots = free_slots & (free_slots - 1);
    return bin_hand_out(bin, lowest_bit(free_slots));
}

/* A block and its size with the padding, or NULL. */
ALWAYS_INLINE void *small_try_allocate(size_t request, uintptr_t origin, size_t *size)
{
    struct cache *cache = cache_announce(request);
    if (unlikely(request >= cache->fast_limit))
        return NULL;
    unsigned number = classes.of_last_byte[request >> GRANULE_SHIFT];
    struct ring *ring = &cache->ring;
    if (ring->advice && lifetimes_trust(ring->advice, birthplace_of(origin, number))) {
        size_t at = load_relaxed(&ring->used_bytes);
        *size = class_bytes[number];
        return likely(at + *size <= ring->fast_bytes)
                   ? ring_cut_at(ring, at, *size, birthplace_of(origin, number))
                   : NULL;
    }
    struct bin *bin = &cache->bins[number];
    __asm__("" : "+r"(bin)); /* or gcc works the address out twice */
    if (unlikely(!bin->free_slots) && !(bin = context_ready_bin(number)))
        return NULL;
    *size = bin->slot_bytes;
    return bin_take_lowest(bin);
}

/* Zeroes from one to four `part`s. They overlap as needed, so the size costs no branch. */
ALWAYS_INLINE void wipe_in_four(char *start, size_t size, size_t part)
{
    size_t last = size - part, second = min_size(part, last);
    __builtin_memset(start, 0, part);
    __builtin_memset(start + second, 0, part);
    __builtin_memset(start + last - second, 0, part);
    __builtin_memset(start + last, 0, part);
}

enum { INLINE_WIPE_BYTES = 16 * GRANULE_BYTES };

/* Zeroes whole granules. Where every page exists, writing is quicker than looking first. */
ALWAYS_INLINE void wipe_granules(void *block, size_t size, bool pages_exist)
{
    if (likely(size <= 4 * GRANULE_BYTES)) {
        wipe_in_four(block, size, GRANULE_BYTES);
    } else if (size <= INLINE_WIPE_BYTES) {
        wipe_in_four(block, size, 4 * GRANULE_BYTES);
    } else if (pages_exist || size <= SPARSE_SLOTS_ABOVE_BYTES) {
        /* Hide the size, or the compiler inlines a string instruction, which is slow to start. */
        __asm__("" : "+r"(size));
        memset(block, 0, size);
    } else {
        retire_wipe((uintptr_t)block, size);
    }
}

#define small_wipe(block, size) wipe_granules(block, size, false)

struct slot {
    slot_byte *state;
    size_t size;
    enum pool_id pool;
};

/* Finds the slot around an offset below the zone's top, and returns how far into it that is. The
 * last few bytes of a long slot may be put in the next one, at a negative distance. */
ALWAYS_INLINE ptrdiff_t slot_around(size_t in_zone, struct slot *slot)
{
    const struct unit *unit = &unit_table.units[in_zone >> UNIT_SHIFT];
    size_t in_span = in_zone % UNIT_BYTES + ((size_t)unit->units_before << UNIT_SHIFT);
    size_t index = in_span * unit->reciprocal >> 32;
    *slot = (struct slot){load_relaxed(&unit->states) + index, unit->slot_bytes, unit->pool};
    return (ptrdiff_t)(in_span - index * slot->size);
}

/* Whether a live small block starts at `block`. */
ALWAYS_INLINE bool small_find_live(const void *block, struct slot *slot)
{
    size_t in_zone = (uintptr_t)block - unit_table.zone_start;
    return likely(in_zone < load_relaxed(&unit_table.fast_bytes)) &&
           likely(!slot_around(in_zone, slot)) && likely(load_relaxed(slot->state) == SLOT_LIVE);
}

/* The one way into quarantine. Whoever sees the state may count on the wipe of `wiped` bytes being
 * over. Two simultaneous frees may both succeed, to the effect of one, since an audit that stops
 * either finds `start` in its registers. */
ALWAYS_INLINE void slot_quarantine_as(uint8_t mark, void *start, size_t wiped, slot_byte *state)
{
    if (wiped)
        small_wipe(start, wiped);
    store_release(state, mark);
    keep_visible(start);
}

#define slot_quarantine(...) slot_quarantine_as(SLOT_QUARANTINED, __VA_ARGS__)

/* The same, out of line, so that the fast path needs no frame for its call of memset. */
void slot_quarantine_long(void *start, size_t wiped, slot_byte *state);

/* Quarantines the slot, unless it is time to report. The wipe spares its last `gap_bytes`. */
ALWAYS_INLINE bool small_try_quarantine_before(void *start, struct slot slot, size_t gap_bytes)
{
    struct cache *cache = my_cache;
    size_t until_report;
    if (unlikely(__builtin_sub_overflow(cache->bytes_until_report, slot.size, &until_report)))
        return false;
    cache->bytes_until_report = until_report;
    slot.size -= gap_bytes;
    if (!slot.size)
        __builtin_unreachable();
    if (likely(slot.size <= 4 * GRANULE_BYTES)) {
        slot_quarantine(start, slot.size, slot.state);
    } else if (slot.size <= INLINE_WIPE_BYTES) {
        slot_quarantine(start, slot.size, slot.state);
        __asm__ volatile(""); /* or gcc jumps to the end of the first branch */
    } else {
        slot_quarantine_long(start, slot.size, slot.state);
    }
    return true;
}

ALWAYS_INLINE bool small_try_quarantine(void *start, struct slot slot)
{
    return small_try_quarantine_before(start, slot, 0);
}

/* The entry of the live block that starts at `block` in the thread's present chunk, or NULL. Only
 * this thread can move that chunk, so it alone needs no claim. */
ALWAYS_INLINE chunk_entry *cut_find_live(const void *block, uint32_t *entry)
{
    const struct ring *ring = &my_cache->ring;
    size_t offset = (uintptr_t)block - ring->start;
    if (offset >= ring->length || unlikely(offset % GRANULE_BYTES))
        return NULL;
    chunk_entry *place = &ring->entries[offset / GRANULE_BYTES];
    *entry = load_relaxed(place);
    return likely((*entry & ENTRY_STATE) == ENTRY_LIVE) ? place : NULL;
}

ALWAYS_INLINE void cut_free(void *start, chunk_entry *place, uint32_t entry)
{
    wipe_granules(start, entry_bytes(entry), true);
    store_release(place, entry - ENTRY_LIVE);
}

/* The same, out of line, as for slots. */
void cut_free_long(void *start, chunk_entry *place, uint32_t entry);

/* The size of a live, ordinary block that the fast paths know, with the padding, or 0. */
ALWAYS_INLINE size_t small_live_size(const void *block)
{
    struct slot slot;
    uint32_t entry;
    if (small_find_live(block, &slot))
        return likely(slot.pool == POOL_ORDINARY) ? slot.size : 0;
    return cut_find_live(block, &entry) ? entry_bytes(entry) : 0;
}

/* Frees a live block, if it is such a one and has room for `least_size`. */
ALWAYS_INLINE bool small_try_free(void *block, size_t least_size)
{
    struct slot slot;
    if (likely(small_find_live(block, &slot)))
        return likely(!least_size || least_size < slot.size) && small_try_quarantine(block, slot);
    uint32_t entry;
    chunk_entry *place = cut_find_live(block, &entry);
    if (unlikely(!place || (least_size && least_size >= entry_bytes(entry))))
        return false;
    bool is_short = entry_bytes(entry) <= INLINE_WIPE_BYTES;
    if (!is_short && unlikely(load_relaxed(&chunks_tampered_with)))
        return false;
    my_cache->ring.freed_bytes += entry_bytes(entry);
    if (likely(is_short))
        cut_free(block, place, entry);
    else
        cut_free_long(block, place, entry);
    return true;
}

#endif
