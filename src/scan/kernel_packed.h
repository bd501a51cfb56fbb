/* What the x86-64 kernels share. They go through memory in blocks. The words that point into a
 * zone are first packed together, as bit numbers of its map, and then looked up. */
#ifndef MARKUS_SCAN_KERNEL_PACKED_H
#define MARKUS_SCAN_KERNEL_PACKED_H

#include "scan/kernel.h"

/* A block is short enough for its look-ups to end before the prefetched words run out. */
enum { BLOCK_WORDS = 256, PREFETCH_WORDS = 1024 };

/* Up to here, a span's bit number fits a 32-bit lane. A large block's always does. */
enum { MOST_PACKED_CHUNKS = 1 << (32 + SPAN_BIT_SHIFT - CHUNK_SHIFT) };

enum { BITS_PER_LANE_LOG2 = 5 };
_Static_assert(LARGE_BIT_SHIFT + BITS_PER_LANE_LOG2 == CHUNK_SHIFT, "a chunk is one shadow word");

/* Plain loads, which are faster than a gather. */
ALWAYS_INLINE bool any_painted(const uint32_t *map, const uint32_t *bits, size_t count)
{
    uint32_t hits = 0;
#pragma GCC unroll 4
    for (size_t i = 0; i < count; i++)
        hits |= map[bits[i] / 32] >> bits[i] % 32;
    return hits & 1;
}

/* Reports the hits among packed words, or returns false if their words have to be gone through. */
ALWAYS_INLINE bool settle_packed(const struct shadow *shadow, bool large, const uint32_t *bits,
                                 size_t count)
{
    const uint32_t *map = large ? shadow->large_bits : shadow->span_bits;
    if (likely(!any_painted(map, bits, count)))
        return true;
    uintptr_t start =
        shadow->origin + ((uintptr_t)large * shadow->large_first_chunk << CHUNK_SHIFT);
    for (size_t i = 0; shadow->rough && i < count; i++)
        if (map[bits[i] / 32] >> bits[i] % 32 & 1)
            shadow->hit(start + ((uintptr_t)bits[i] << (large ? LARGE_BIT_SHIFT : SPAN_BIT_SHIFT)),
                        0);
    return shadow->rough;
}

#endif
