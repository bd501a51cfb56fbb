/* The AVX2 kernel. It splits eight words into their low and high halves, so that every later step,
 * the gather from the shadow map included, works on eight lanes. */
#include "scan/kernel_packed.h"

#include <immintrin.h>

#define AVX2 __attribute__((target("avx2,bmi2,popcnt")))

enum { LANES = 8, DENSE_BLOCK_WORDS = 4096 };

/* For each mask of lanes, the numbers of those that are set, one to a byte. */
#define LANE_IF_SET(mask, lane)              \
    ((uint64_t)((mask) >> (lane)&1) * (lane) \
     << 8 * __builtin_popcount((mask) & ((1 << (lane)) - 1)))
#define ORDER(m)                                                                     \
    (LANE_IF_SET(m, 1) | LANE_IF_SET(m, 2) | LANE_IF_SET(m, 3) | LANE_IF_SET(m, 4) | \
     LANE_IF_SET(m, 5) | LANE_IF_SET(m, 6) | LANE_IF_SET(m, 7))
#define ORDER_4(m) ORDER(m), ORDER((m) + 1), ORDER((m) + 2), ORDER((m) + 3)
#define ORDER_16(m) ORDER_4(m), ORDER_4((m) + 4), ORDER_4((m) + 8), ORDER_4((m) + 12)
#define ORDER_64(m) ORDER_16(m), ORDER_16((m) + 16), ORDER_16((m) + 32), ORDER_16((m) + 48)
static const uint64_t packing_order[1 << LANES] = {ORDER_64(0), ORDER_64(64), ORDER_64(128),
                                                   ORDER_64(192)};

struct bounds {
    __m256i origin, span_chunks, large_bias, large_limit;
};

struct lanes {
    __m256i low, chunk; /* of the offset from the origin */
    __m256i in_spans, in_large;
};

AVX2 ALWAYS_INLINE struct lanes classify(const struct bounds *bounds, const scanned_word *words)
{
    const __m256i_u *vectors = (const __m256i_u *)words;
    __m256 first = _mm256_castsi256_ps(_mm256_sub_epi64(vectors[0], bounds->origin));
    __m256 second = _mm256_castsi256_ps(_mm256_sub_epi64(vectors[1], bounds->origin));
    __m256i low = _mm256_castps_si256(_mm256_shuffle_ps(first, second, _MM_SHUFFLE(2, 0, 2, 0)));
    __m256i high = _mm256_castps_si256(_mm256_shuffle_ps(first, second, _MM_SHUFFLE(3, 1, 3, 1)));

    /* Bits 16 to 47 of the offset, without the tag, and then one fewer. */
    __m256i chunk = _mm256_srli_epi32(
        _mm256_or_si256(_mm256_slli_epi32(high, 16), _mm256_srli_epi32(low, 16)), CHUNK_SHIFT - 16);
    return (struct lanes){
        low, chunk, _mm256_cmpgt_epi32(bounds->span_chunks, chunk),
        _mm256_cmpgt_epi32(bounds->large_limit, _mm256_add_epi32(chunk, bounds->large_bias))};
}

/* Gathers a word of the map for each lane in `wanted`, and moves that lane's bit to the sign. */
AVX2 ALWAYS_INLINE __m256i look_up(const uint32_t *bits, __m256i word, __m256i bit, __m256i wanted)
{
    __m256i found =
        _mm256_mask_i32gather_epi32(_mm256_setzero_si256(), (const int *)bits, word, wanted, 4);
    return _mm256_sllv_epi32(found, _mm256_andnot_si256(bit, _mm256_set1_epi32(31)));
}

AVX2 ALWAYS_INLINE __m256i span_hits(const struct shadow *shadow, struct lanes lanes)
{
    enum { WORD_SHIFT = SPAN_BIT_SHIFT + BITS_PER_LANE_LOG2 };
    __m256i word = _mm256_or_si256(_mm256_slli_epi32(lanes.chunk, CHUNK_SHIFT - WORD_SHIFT),
                                   _mm256_srli_epi32(lanes.low, WORD_SHIFT));
    return look_up(shadow->span_bits, word, _mm256_srli_epi32(lanes.low, SPAN_BIT_SHIFT),
                   lanes.in_spans);
}

AVX2 ALWAYS_INLINE __m256i large_hits(const struct shadow *shadow, struct lanes lanes)
{
    __m256i word = _mm256_sub_epi32(lanes.chunk, _mm256_set1_epi32((int)shadow->large_first_chunk));
    return look_up(shadow->large_bits, word, _mm256_srli_epi32(lanes.low, LARGE_BIT_SHIFT),
                   lanes.in_large);
}

AVX2 ALWAYS_INLINE unsigned signs(__m256i lanes)
{
    return (unsigned)_mm256_movemask_ps(_mm256_castsi256_ps(lanes));
}

/* There is only a signed comparison, so the large zone is moved to the lowest numbers. */
AVX2 ALWAYS_INLINE struct bounds bounds_of(const struct shadow *shadow)
{
    return (struct bounds){
        _mm256_set1_epi64x((long long)shadow->origin),
        _mm256_set1_epi32((int)shadow->span_chunks),
        _mm256_set1_epi32((int)((uint32_t)INT32_MIN - shadow->large_first_chunk)),
        _mm256_set1_epi32((int)((uint32_t)INT32_MIN + shadow->large_chunks)),
    };
}

/* Finds the hits in whole vectors of words. */
AVX2 static NOINLINE void report_hits(const struct shadow *shadow, const scanned_word *words,
                                      size_t count, uintptr_t holder)
{
    const struct bounds bounds = bounds_of(shadow);
    for (size_t i = 0; i < count; i += LANES) {
        __builtin_prefetch(words + i + PREFETCH_WORDS);
        struct lanes lanes = classify(&bounds, words + i);
        __m256i hits = span_hits(shadow, lanes);
        if (shadow->large_painted && signs(lanes.in_large))
            hits |= large_hits(shadow, lanes);
        if (signs(hits))
            kernel_scalar(shadow, words + i, LANES, holder + i * sizeof *words);
    }
}

struct packed {
    size_t count;
    bool any_large;
};

AVX2 ALWAYS_INLINE struct packed pack(const struct bounds *bounds, bool large,
                                      const scanned_word *words, size_t count, uint32_t *bits)
{
    size_t packed = 0;
    __m256i in_large = _mm256_setzero_si256();
#pragma GCC unroll 2
    for (size_t i = 0; i < count; i += LANES) {
        __builtin_prefetch(words + i + PREFETCH_WORDS);
        struct lanes lanes = classify(bounds, words + i);
        int shift = large ? LARGE_BIT_SHIFT : SPAN_BIT_SHIFT;
        __m256i bit = _mm256_or_si256(_mm256_slli_epi32(lanes.chunk, CHUNK_SHIFT - shift),
                                      _mm256_srli_epi32(lanes.low, shift));
        if (large) /* the bias takes off the zone's start, and its sign is shifted out */
            bit = _mm256_add_epi32(bit, _mm256_slli_epi32(bounds->large_bias, CHUNK_SHIFT - shift));
        unsigned wanted = signs(large ? lanes.in_large : lanes.in_spans);
        __m256i order = _mm256_cvtepu8_epi32(_mm_loadl_epi64((const void *)&packing_order[wanted]));
        _mm256_storeu_si256((void *)&bits[packed], _mm256_permutevar8x32_epi32(bit, order));
        packed += (size_t)__builtin_popcount(wanted);
        in_large |= lanes.in_large;
    }
    return (struct packed){packed, signs(in_large)};
}

AVX2 bool kernel_avx2(const struct shadow *shadow, const scanned_word *words, size_t count,
                      uintptr_t holder)
{
    const struct bounds bounds = bounds_of(shadow);
    bool can_pack = shadow->span_chunks <= MOST_PACKED_CHUNKS, any_pointer = false;
    size_t done = 0;
    for (size_t block; (block = min_size(align_down(count - done, LANES), BLOCK_WORDS));
         done += block) {
        uint32_t bits[BLOCK_WORDS + LANES];
        struct packed packed = pack(&bounds, false, words + done, block, bits);
        if (!packed.count && !packed.any_large)
            continue;
        any_pointer = true;

        /* Where nearly every word is a pointer, packing gains nothing for a while. */
        bool dense = packed.count > block - block / 4;
        if (dense)
            block = min_size(align_down(count - done, LANES), DENSE_BLOCK_WORDS);
        if (dense || !can_pack || !settle_packed(shadow, false, bits, packed.count) ||
            (packed.any_large && shadow->large_painted &&
             !settle_packed(shadow, true, bits,
                            pack(&bounds, true, words + done, block, bits).count)))
            report_hits(shadow, words + done, block, holder + done * sizeof *words);
    }
    if (done < count)
        any_pointer |=
            kernel_scalar(shadow, words + done, count - done, holder + done * sizeof *words);
    return any_pointer;
}
