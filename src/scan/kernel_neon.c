/* The NEON kernel. NEON cannot gather, so it passes over words that point nowhere near the heap,
 * and leaves the shadow map to the scalar kernel. */
#include "scan/kernel.h"

#include <arm_neon.h>

enum { STEP_WORDS = 16, PREFETCH_WORDS = 128 };

static inline uint32x4_t in_either_zone(const struct shadow *shadow, const scanned_word *words)
{
    uint64x2_t origin = vdupq_n_u64(shadow->origin);
    uint32x2_t first = vshrn_n_u64(vsubq_u64(vld1q_u64(words), origin), 16);
    uint32x4_t both = vshrn_high_n_u64(first, vsubq_u64(vld1q_u64(words + 2), origin), 16);
    uint32x4_t chunk = vshrq_n_u32(both, CHUNK_SHIFT - 16);
    uint32x4_t in_large = vsubq_u32(chunk, vdupq_n_u32(shadow->large_first_chunk));
    return vorrq_u32(vcltq_u32(chunk, vdupq_n_u32(shadow->span_chunks)),
                     vcltq_u32(in_large, vdupq_n_u32(shadow->large_chunks)));
}

bool kernel_neon(const struct shadow *shared, const scanned_word *words, size_t count,
                 uintptr_t holder)
{
    const struct shadow shadow = *shared;
    bool any_pointer = false;
    size_t i = 0;
    for (; i + STEP_WORDS <= count; i += STEP_WORDS) {
        __builtin_prefetch(words + i + PREFETCH_WORDS);
        uint32x4_t inside = vdupq_n_u32(0);
        for (size_t part = 0; part < STEP_WORDS; part += 4)
            inside = vorrq_u32(inside, in_either_zone(&shadow, words + i + part));
        if (vmaxvq_u32(inside))
            any_pointer |= kernel_scalar(shared, words + i, STEP_WORDS, holder + i * sizeof *words);
    }
    return kernel_scalar(shared, words + i, count - i, holder + i * sizeof *words) || any_pointer;
}
