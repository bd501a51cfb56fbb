/* The short paths of the checked heap, for small blocks. As in heap/small.h, whatever is unusual is
 * left untouched for the long paths in checked.h. */
#ifndef MARKUS_HARDEN_CHECKED_SMALL_H
#define MARKUS_HARDEN_CHECKED_SMALL_H

#include "format/bounds_format.h"
#include "harden/canary.h"
#include "harden/checks.h"
#include "harden/free_check.h"
#include "heap/small.h"

/* A slot is never all gap. */
ALWAYS_INLINE size_t checked_nonzero(size_t size)
{
    return size + !size;
}

ALWAYS_INLINE size_t checked_least_bytes(size_t size)
{
    return classes.lead_bytes + size + classes.trail_bytes;
}

/* Brings the red zone at a slot's end up to its block, which `tail_bytes` of the slot follow. */
ALWAYS_INLINE void checked_paint_padding(uintptr_t end, size_t tail_bytes)
{
    if (likely(tail_bytes <= RED_ZONE_BYTES + GRANULE_BYTES))
        __builtin_memset((void *)end, RED_ZONE_VALUE, GRANULE_BYTES);
    else
        __builtin_memset((void *)end, RED_ZONE_VALUE, RED_ZONE_BYTES);
}

/* Writes what follows a block: the canary, and then the red zone. */
ALWAYS_INLINE void checked_mark_end(uintptr_t end, size_t tail_bytes)
{
    if (checks.canary) {
        canary_write(end);
        end += CANARY_BYTES;
    }
    if (classes.gap_bytes)
        checked_paint_padding(end, tail_bytes);
}

/* An eighth more than the block leaves room to move it about. The smallest get none, as in
 * S2Malloc: one granule would be a third of their size or more. */
ALWAYS_INLINE size_t checked_room_bytes(size_t size)
{
    enum { ROOM_FROM_BYTES = 64 };
    size_t room = clamp_size(size / 8, GRANULE_BYTES, (size_t)MOST_LEAD_GRANULES * GRANULE_BYTES);
    return room & -(size_t)(checks.random_offset & (size >= ROOM_FROM_BYTES));
}

/* Drawing from between the lowest and the highest keeps the choice fair in a short group. */
ALWAYS_INLINE unsigned checked_choose_slot(uint64_t free_slots, uint32_t random)
{
    unsigned from = lowest_bit(free_slots);
    if (checks.random_slot)
        from += (unsigned)random_scaled(random, floor_log2(free_slots) - from + 1);
    return from + lowest_bit(free_slots >> from);
}

/* The bin has a free slot. `lead` bytes of it go before the block, and `spare_bytes` more may. */
ALWAYS_INLINE void *checked_take(struct bin *bin, size_t size, size_t lead, size_t spare_bytes)
{
    uint64_t random = random_next();
    unsigned slot = checked_choose_slot(bin->free_slots, (uint32_t)random);
    size_t places =
        min_size(spare_bytes / GRANULE_BYTES, MOST_LEAD_GRANULES - lead / GRANULE_BYTES) + 1;
    lead += checks.random_offset ? random_scaled(random >> 32, places) * GRANULE_BYTES : 0;

    bin->free_slots &= ~((uint64_t)1 << slot);
    uintptr_t start = (uintptr_t)bin_hand_out(bin, slot);
    if (checks.free_check &&
        unlikely(!granules_are_zero(start, bin->slot_bytes - classes.gap_bytes)))
        free_check_report(start, bin->slot_bytes);
    *note_of_slot((void *)&bin->states[slot]) = note_make(lead, bin->slot_bytes - lead - size);
    checked_mark_end(start + lead + size, bin->slot_bytes - lead - size);
    return (void *)(start + lead);
}

/* NULL if the request needs the long path. */
ALWAYS_INLINE void *checked_try_allocate(size_t size)
{
    size_t last = checked_least_bytes(checked_nonzero(size)) + checked_room_bytes(size) - 1;
    if (unlikely((size >= SMALL_MAX_BYTES) | (last >= classes.small_limit) | checks.serialised))
        return NULL;
    struct bin *bin = cache_ready_bin(last);
    if (unlikely(!bin))
        return NULL;
    return checked_take(bin, size, classes.lead_bytes, bin->slot_bytes - checked_least_bytes(size));
}

struct checked_slot {
    struct slot slot;
    uintptr_t slot_start;
    size_t size;
};

/* Whether a live small block starts at `block`. */
ALWAYS_INLINE bool checked_find_small(const void *block, struct checked_slot *found)
{
    size_t in_zone = (uintptr_t)block - unit_table.zone_start;
    if (unlikely(in_zone >= load_acquire(&span_zone.top)))
        return false;
    struct slot slot;
    size_t lead = (size_t)slot_around(in_zone, &slot);
    if (unlikely(load_relaxed(slot.state) != SLOT_LIVE))
        return false;
    slot_note note = *note_of_slot((void *)slot.state);
    *found = (struct checked_slot){slot, (uintptr_t)block - lead,
                                   slot.size - lead - note_tail_bytes(note)};
    return likely(lead == note_lead_bytes(note));
}

/* For checks.quick_free. Copies a block that has outgrown its slot, and leaves the caller to free
 * it, which checks its canary. NULL if the request needs the long path. */
ALWAYS_INLINE void *checked_try_grow(const void *block, size_t size)
{
    struct checked_slot found;
    if (!checked_find_small(block, &found) || found.slot.pool != POOL_ORDINARY ||
        size <= found.slot.size - checked_least_bytes(0) ||
        size != heap_size_with_headroom(found.size, size))
        return NULL;
    void *moved = checked_try_allocate(size);
    return moved ? memcpy(moved, block, found.size) : NULL;
}

/* For checks.quick_free. Frees the block, unless anything at all needs doing besides. */
ALWAYS_INLINE bool checked_try_free(void *block)
{
    struct checked_slot found;
    __builtin_prefetch((const char *)block - 1); /* beside the state and the note, not after */
    return likely(checked_find_small(block, &found)) &&
           (!checks.canary || canary_is_intact((uintptr_t)block, found.size)) &&
           small_try_quarantine_before((void *)found.slot_start, found.slot, classes.gap_bytes);
}

#endif
