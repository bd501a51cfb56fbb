/* The short paths of malloc and free with red zones and no other check, with or without tags. As in
 * heap/small.h, whatever is unusual is left untouched for the long paths. */
#ifndef MARKUS_RUNTIME_RED_ZONES_FAST_H
#define MARKUS_RUNTIME_RED_ZONES_FAST_H

#include "harden/checked_small.h"
#include "runtime/tags.h"

/* Requests from one byte up to this may take them. 0 if they are shut. */
INTERNAL size_t red_zones_fast_limit;

ALWAYS_INLINE void *red_zones_try_allocate(size_t size, bool zeroed, bool tagged)
{
    if (unlikely(size - 1 >= red_zones_fast_limit))
        return NULL;
    size_t last = size + RED_ZONE_BYTES - 1;
    struct bin *bin = cache_ready_bin(last);
    if (unlikely(!bin))
        return NULL;
    size_t slot = lowest_bit(bin->free_slots), slot_bytes = bin->slot_bytes;
    *note_of_slot((void *)&bin->states[slot]) = note_make(0, slot_bytes - size);
    uintptr_t block = (uintptr_t)bin_take_lowest(bin);
    if (tagged)
        block = tags_attach_to_slot(block, slot_bytes);
    if (zeroed) /* a stale write may have followed the wipe */
        small_wipe((void *)block, align_up(size, GRANULE_BYTES));
    checked_paint_padding(block + size, slot_bytes - size);
    return (void *)block;
}

/* Whether a live small block starts at `block`. */
ALWAYS_INLINE bool red_zones_find_live(const void *block, struct slot *slot, bool tagged)
{
    uintptr_t address = (uintptr_t)block;
    size_t in_zone = (tagged ? untagged(address) : address) - unit_table.zone_start;
    return likely(in_zone < load_acquire(&span_zone.top)) && likely(!slot_around(in_zone, slot)) &&
           likely(load_relaxed(slot->state) == SLOT_LIVE) &&
           (!tagged || likely(*tag_shadow_of(address) == tag_expected_by(address)));
}

ALWAYS_INLINE bool red_zones_try_free(void *block, bool tagged)
{
    struct slot slot;
    if (unlikely(!red_zones_find_live(block, &slot, tagged) ||
                 my_cache->bytes_until_report < slot.size))
        return false;
    if (tagged)
        tags_revoke((uintptr_t)block, slot.size);
    return small_try_quarantine_before(block, slot, RED_ZONE_BYTES);
}

/* The size that a live small block was asked for with, or SIZE_MAX. */
ALWAYS_INLINE size_t red_zones_try_size(const void *block)
{
    struct slot slot;
    return red_zones_fast_limit && red_zones_find_live(block, &slot, protects(tags))
               ? slot.size - note_tail_bytes(*note_of_slot((const void *)slot.state))
               : SIZE_MAX;
}

#endif
