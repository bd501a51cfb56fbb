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
    __m512i large_chunk;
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
    return (struct lanes){low, high, large_chunk,
                          _mm512_mask_cmplt_epu32_mask(present, chunk, bounds->span_chunks),
                          _mm512_mask_cmplt_epu32_mask(present, large_chunk, bounds->large_chunks)};
}

/* The lanes among `wanted` whose bit is set in their word of the map. */
AVX512 ALWAYS_INLINE __mmask16 look_up(const uint32_t *map, __m512i word, __m512i bit,
                                       __mmask16 wanted)
{
    __m512i found = _mm512_mask_i32gather_epi32(_mm512_setzero_si512(), wanted, word, map, 4);
    return _mm512_test_epi32_mask(_mm512_rorv_epi32(found, bit), _mm512_set1_epi32(1));
}

static inline __mmask16 first_lanes(size_t count)
{
    return (__mmask16)((1U << min_size(count, LANES)) - 1);
}

struct packed {
    size_t count;
    __mmask16 in_large;
};

AVX512 ALWAYS_INLINE void pack(struct packed *packed, uint32_t *bits, struct lanes lanes)
{
    __m512i bit = _mm512_shrdi_epi32(lanes.low, lanes.high, SPAN_BIT_SHIFT);
    _mm512_storeu_si512(&bits[packed->count], _mm512_mask_compress_epi32(bit, lanes.in_spans, bit));
    packed->count += (size_t)__builtin_popcount(lanes.in_spans);
    packed->in_large |= lanes.in_large;
}

AVX512 ALWAYS_INLINE bool any_large_hit(const struct shadow *shadow, const struct bounds *bounds,
                                        const scanned_word *words, size_t count)
{
    __mmask16 hits = 0;
    for (size_t i = 0; i < count; i += LANES) {
        struct lanes lanes = classify(bounds, words + i, first_lanes(count - i));
        if (lanes.in_large)
            hits |= look_up(shadow->large_bits, lanes.large_chunk,
                            _mm512_srli_epi32(lanes.low, LARGE_BIT_SHIFT), lanes.in_large);
    }
    return hits;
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
        size_t length = min_size(count - done, BLOCK_WORDS), i = 0;
        uint32_t bits[BLOCK_WORDS + LANES];
        struct packed packed = {0};
        for (; i + LANES <= length; i += LANES) {
            __builtin_prefetch(block + i + PREFETCH_WORDS);
            __builtin_prefetch(block + i + PREFETCH_WORDS + LANES / 2);
            pack(&packed, bits, classify(&bounds, block + i, first_lanes(LANES)));
        }
        if (i < length)
            pack(&packed, bits, classify(&bounds, block + i, first_lanes(length - i)));
        any_pointer |= packed.count || packed.in_large;
        if (!settle_packed(shadow, bits, packed.count) ||
            (packed.in_large && shadow->large_painted &&
             any_large_hit(shadow, &bounds, block, length)))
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
