#include "scan/kernel.h"

static bool bit_is_set(const uint32_t *bits, size_t index)
{
    return bits[index / 32] >> index % 32 & 1;
}

bool kernel_scalar(const struct shadow *shadow, const scanned_word *words, size_t count,
                   uintptr_t holder)
{
    const uintptr_t origin = shadow->origin;
    const size_t span_bytes = (size_t)shadow->span_chunks << CHUNK_SHIFT;
    const size_t large_offset = (size_t)shadow->large_first_chunk << CHUNK_SHIFT;
    const size_t large_bytes = (size_t)shadow->large_chunks << CHUNK_SHIFT;
    bool any_pointer = false;
    for (size_t i = 0; i < count; i++) {
        /* One read only: the program may be changing the word. */
        size_t offset = (((const volatile scanned_word *)words)[i] - origin) & ADDRESS_MASK;
        bool painted;
        if (offset < span_bytes)
            painted = bit_is_set(shadow->span_bits, offset >> SPAN_BIT_SHIFT);
        else if (offset - large_offset < large_bytes)
            painted = shadow->large_painted &&
                      bit_is_set(shadow->large_bits, (offset - large_offset) >> LARGE_BIT_SHIFT);
        else
            continue;
        any_pointer = true;
        if (unlikely(painted))
            shadow->hit(origin + offset, holder + i * sizeof *words);
    }
    return any_pointer;
}
