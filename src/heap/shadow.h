/* The shadow map, in which an audit's candidates are painted. Locks: LOCK_AUDIT. */
#ifndef MARKUS_HEAP_SHADOW_H
#define MARKUS_HEAP_SHADOW_H

#include "base/base.h"

/* Bounds are counted in chunks, so that they fit a 32-bit lane. */
enum { CHUNK_SHIFT = 17, SPAN_BIT_SHIFT = 4, LARGE_BIT_SHIFT = 12 };

/* The word at `holder` points to the painted `address`. */
typedef void shadow_hit(uintptr_t address, uintptr_t holder);

/* One bit per 16 bytes of the span zone, and one per 4 KiB of the berths and the large zone. */
struct shadow {
    uintptr_t origin; /* of the span zone */
    uint32_t span_chunks, large_first_chunk, large_chunks;
    const uint32_t *span_bits, *large_bits;
    bool large_painted; /* if not, large_bits need not be read */
    bool rough;         /* `hit` needs only the granule, no holder, and one pointer to a block */
    shadow_hit *hit;
};

void shadow_paint(uintptr_t start, size_t size);

/* Exactly, and while markers may be reading and erasing beside it. */
void shadow_erase(uintptr_t start, size_t size);

/* Clears whole words of the map, which is fine because every candidate's turn comes. */
void shadow_clear(uintptr_t start, size_t size);

struct shadow shadow_describe(bool large_painted, bool with_berths, shadow_hit *hit);

#endif
