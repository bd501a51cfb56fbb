/* The AVX-512 kernel. It leaves the few blocks in which it finds a hit to the AVX2 one. */
#include "os/aliases.h"
#include "scan/kernel_packed.h"

#include <immintrin.h>

#define AVX512 __attribute__((target("avx512f,avx512vbmi2,bmi2,popcnt")))

enum { LANES = 16 };

struct bounds {
    __m512i origin, span_chunks, large_first_chunk, large_chunks;
    bool tagged; /* a constant, so that only the kernel for tags pays for them */
};

struct lanes {
    __m512i low, high; /* halves of the offset from the origin */
    __mmask16 in_spans, in_large;
};

/* `present` has a bit for each word that may be read. */
AVX512 ALWAYS_INLINE struct lanes classify(const struct bounds *bounds, const scanned_word *words,
                                           __mmask16 present)
{
    const __m512i even =
        _mm512_setr_epi32(0, 2, 4, 6, 8, 10, 12, 14, 16, 18, 20, 22, 24, 26, 28, 30);
    __m512i first =
        _mm512_sub_epi64(_mm512_maskz_loadu_epi64((__mmask8)present, words), bounds->origin);
    __m512i second = _mm512_sub_epi64(_mm512_maskz_loadu_epi64((__mmask8)(present >> 8), words + 8),
                                      bounds->origin);
    __m512i low = _mm512_permutex2var_epi32(first, even, second);
    __m512i high = _mm512_permutex2var_epi32(first, even | _mm512_set1_epi32(1), second);
    __m512i chunk = _mm512_srli_epi32(_mm512_shrdi_epi32(low, high, 16), CHUNK_SHIFT - 16);
    __m512i large_chunk = _mm512_sub_epi32(chunk, bounds->large_first_chunk);
    if (bounds->tagged) /* a bit's number is too short to hold the tag */
        chunk &= _mm512_set1_epi32((int)~(TAG_BITS >> CHUNK_SHIFT));
    return (struct lanes){low, high,
                          _mm512_mask_cmplt_epu32_mask(present, chunk, bounds->span_chunks),
                          _mm512_mask_cmplt_epu32_mask(present, large_chunk, bounds->large_chunks)};
}

static inline __mmask16 first_lanes(size_t count)
{
    return (__mmask16)((1U << min_size(count, LANES)) - 1);
}

struct packed {
    size_t count;
    __mmask16 in_large;
};

AVX512 ALWAYS_INLINE void pack_lanes(struct packed *packed, uint32_t *bits, struct lanes lanes,
                                     const struct bounds *bounds, bool large)
{
    __m512i bit =
        large ? _mm512_sub_epi32(_mm512_shrdi_epi32(lanes.low, lanes.high, LARGE_BIT_SHIFT),
                                 _mm512_slli_epi32(bounds->large_first_chunk, BITS_PER_LANE_LOG2))
              : _mm512_shrdi_epi32(lanes.low, lanes.high, SPAN_BIT_SHIFT);
    __mmask16 wanted = large ? lanes.in_large : lanes.in_spans;
    _mm512_storeu_si512(&bits[packed->count], _mm512_mask_compress_epi32(bit, wanted, bit));
    packed->count += (size_t)__builtin_popcount(wanted);
    packed->in_large |= lanes.in_large;
}

AVX512 ALWAYS_INLINE struct packed pack(const struct bounds *bounds, bool large,
                                        const scanned_word *words, size_t count, uint32_t *bits)
{
    struct packed packed = {0};
    size_t i = 0;
    for (; i + LANES <= count; i += LANES) {
        for (size_t line = 0; !large && line < LANES; line += LANES / 2)
            __builtin_prefetch(words + i + line + PREFETCH_WORDS);
        pack_lanes(&packed, bits, classify(bounds, words + i, first_lanes(LANES)), bounds, large);
    }
    if (i < count)
        pack_lanes(&packed, bits, classify(bounds, words + i, first_lanes(count - i)), bounds,
                   large);
    return packed;
}

AVX512 ALWAYS_INLINE bool scan(const struct shadow *shadow, const scanned_word *words, size_t count,
                               uintptr_t holder, bool tagged)
{
    scan_kernel *exact = tagged ? kernel_avx2_tagged : kernel_avx2;
    if (shadow->span_chunks > MOST_PACKED_CHUNKS)
        return exact(shadow, words, count, holder);
    const struct bounds bounds = {
        _mm512_set1_epi64((long long)shadow->origin),
        _mm512_set1_epi32((int)shadow->span_chunks),
        _mm512_set1_epi32((int)shadow->large_first_chunk),
        _mm512_set1_epi32((int)shadow->large_chunks),
        tagged,
    };
    bool any_pointer = false;
    for (size_t done = 0; done < count; done += BLOCK_WORDS) {
        const scanned_word *block = words + done;
        size_t length = min_size(count - done, BLOCK_WORDS);
        uint32_t bits[BLOCK_WORDS + LANES];
        struct packed packed = pack(&bounds, false, block, length, bits);
        any_pointer |= packed.count || packed.in_large;
        if (!settle_packed(shadow, false, bits, packed.count) ||
            (packed.in_large && shadow->large_painted &&
             !settle_packed(shadow, true, bits, pack(&bounds, true, block, length, bits).count)))
            exact(shadow, block, length, holder + done * sizeof *words);
    }
    return any_pointer;
}

AVX512 bool kernel_avx512(const struct shadow *shadow, const scanned_word *words, size_t count,
                          uintptr_t holder)
{
    return scan(shadow, words, count, holder, false);
}

AVX512 bool kernel_avx512_tagged(const struct shadow *shadow, const scanned_word *words,
                                 size_t count, uintptr_t holder)
{
    return scan(shadow, (const scanned_word *)in_current_alias((uintptr_t)words), count, holder,
                true);
}
