#include "heap/shadow.h"

#include "heap/usage.h"

#include <string.h>

struct bits {
    uint64_t *map;
    size_t first, last;
};

ALWAYS_INLINE struct bits bits_of(uintptr_t start, size_t size)
{
    bool large = start >= large_zone.start;
    size_t offset = start - (large ? large_zone.start : span_zone.start);
    unsigned shift = large ? LARGE_BIT_SHIFT : SPAN_BIT_SHIFT;
    return (struct bits){
        (uint64_t *)regions[large ? REGION_LARGE_SHADOW : REGION_SPAN_SHADOW].start,
        offset >> shift, (offset + size - 1) >> shift};
}

void shadow_paint(uintptr_t start, size_t size)
{
    struct bits bits = bits_of(start, size);
    uint64_t mask = UINT64_MAX << bits.first % 64;
    for (size_t word = bits.first / 64; word < bits.last / 64; word++, mask = UINT64_MAX)
        bits.map[word] |= mask;
    bits.map[bits.last / 64] |= mask & UINT64_MAX >> (63 - bits.last % 64);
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

struct shadow shadow_describe(bool large_painted, shadow_hit *hit)
{
    return (struct shadow){
        .origin = span_zone.start,
        .span_chunks = chunks_in(load_acquire(&span_zone.top)),
        .large_first_chunk = chunks_in(large_zone.start - span_zone.start),
        .large_chunks = chunks_in(load_acquire(&large_zone.top)),
        .span_bits = (const uint32_t *)regions[REGION_SPAN_SHADOW].start,
        .large_bits = (const uint32_t *)regions[REGION_LARGE_SHADOW].start,
        .large_painted = large_painted,
        .hit = hit,
    };
}
