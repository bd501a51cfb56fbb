/* The fences of spans without MTE: the last 64 bytes of each slot are a red zone, which also leads
 * the next. They are painted when the span gets its pages, and free leaves them alone.
 * Locks: none needed. */
#ifndef MARKUS_RUNTIME_RED_ZONES_H
#define MARKUS_RUNTIME_RED_ZONES_H

#include "harden/notes.h"
#include "heap/small.h"
#include "runtime/trespass.h"

INTERNAL const struct fences red_zone_fences;

/* Call once the heap exists. */
void red_zones_start(void);

/* See UNGUARDED. The first takes any address below the top of the span zone. */
size_t red_zones_room_in_span_slow(struct access access);
size_t red_zones_room_in_large(struct access access);

ALWAYS_INLINE size_t red_zones_room_in_span(struct access access)
{
    struct slot slot;
    size_t offset = (size_t)slot_around(access.address - unit_table.zone_start, &slot);
    if (likely(load_relaxed(slot.state) == SLOT_LIVE)) {
        size_t size = slot.size - note_tail_bytes(*note_of_slot((const void *)slot.state));
        if (likely(offset < size && access.size <= size - offset))
            return size - offset;
    }
    return red_zones_room_in_span_slow(access);
}

#endif
