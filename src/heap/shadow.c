#include "heap/shadow.h"

#include "heap/usage.h"

#include <string.h>

struct bits {
    uint64_t *map;
    size_t first, last;
};

ALWAYS_INLINE struct bits bits_of(uintptr_t start, size_t size)
{
    bool in_ring = start - regions[REGION_RING].start < regions[REGION_RING].capacity;
    bool large = in_ring || start >= large_zone.start;
    size_t offset = start - (in_ring ? regions[REGION_RING].start
                             : large ? large_zone.start
                                     : span_zone.start);
    unsigned shift = large ? LARGE_BIT_SHIFT : SPAN_BIT_SHIFT;
    enum region_id map = in_ring ? REGION_RING_SHADOW
                         : large ? REGION_LARGE_SHADOW
                                 : REGION_SPAN_SHADOW;
    return (struct bits){(uint64_t *)regions[map].start, offset >> shift,
                         (offset + size - 1) >> shift};
}

void shadow_paint(uintptr_t start, size_t size)
{
    struct bits bits = bits_of(start, size);
    uint64_t mask = UINT64_MAX << bits.first % 64;
    for (size_t word = bits.first / 64; word < bits.last / 64; word++, mask = UINT64_MAX)
        bits.map[word] |= mask;
    bits.map[bits.last / 64] |= mask & UINT64_MAX >> (63 - bits.last % 64);
}

void shadow_erase(uintptr_t start, size_t size)
{
    struct bits bits = bits_of(start, size);
    uint64_t mask = UINT64_MAX << bits.first % 64;
    for (size_t word = bits.first / 64; word <= bits.last / 64; word++, mask = UINT64_MAX) {
        mask &= word == bits.last / 64 ? UINT64_MAX >> (63 - bits.last % 64) : UINT64_MAX;
        if (mask == UINT64_MAX)
            __atomic_store_n(&bits.map[word], 0, __ATOMIC_RELAXED);
        else
            __atomic_fetch_and(&bits.map[word], ~mask, __ATOMIC_RELAXED);
    }
}

void shadow_clear(uintptr_t start, size_t size)
{
    struct bits bits = bits_of(start, size);
    memset(&bits.map[bits.first / 64], 0,
           (bits.last / 64 - bits.first / 64 + 1) * sizeof *bits.map);
}

static uint32_t chunks_in(size_t bytes)
{
    return (uint32_t)(align_up(bytes, (size_t)1 << CHUNK_SHIFT) >> CHUNK_SHIFT);
}

struct shadow shadow_describe(bool large_painted, bool with_berths, shadow_hit *hit)
{
    /* The berths lie just before the large blocks, and so does their part of the map. */
    size_t berth_bytes = with_berths ? regions[REGION_RING].capacity : 0;
    return (struct shadow){
        .origin = span_zone.start,
        .span_chunks = chunks_in(load_acquire(&span_zone.top)),
        .large_first_chunk = chunks_in(large_zone.start - berth_bytes - span_zone.start),
        .large_chunks = chunks_in(berth_bytes + load_acquire(&large_zone.top)),
        .span_bits = (const uint32_t *)regions[REGION_SPAN_SHADOW].start,
        .large_bits =
            (const uint32_t *)regions[with_berths ? REGION_RING_SHADOW : REGION_LARGE_SHADOW].start,
        .large_painted = large_painted,
        .hit = hit,
    };
}
