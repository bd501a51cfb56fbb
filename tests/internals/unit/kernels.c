/* Every kernel reports exactly the words that a plain reading of kernel.h does.
 * Words cluster at the edges of both zones, and end at an inaccessible page. */
#include "scan/kernel.h"
#include "unit.h"

#include <string.h>
#include <sys/mman.h>

enum { ROUNDS = 40000, USUAL_WORDS = 100, MOST_WORDS = 6000, MOST_CHUNKS = 4, HOLDER = 0x1000 };
#define CHUNK_BYTES ((size_t)1 << CHUNK_SHIFT)

static uintptr_t reported[MOST_WORDS];
static size_t word_count;

static void note_hit(uintptr_t address, uintptr_t holder)
{
    size_t index = (holder - HOLDER) / sizeof(uintptr_t);
    expect(index < word_count && !reported[index]);
    reported[index] = address;
}

/* A rough scan names each hit's granule or page, in any order. */
static uintptr_t large_start, rough_sum;

static void note_rough_hit(uintptr_t address, uintptr_t holder)
{
    (void)holder;
    uintptr_t mixed =
        (address >> (address < large_start ? SPAN_BIT_SHIFT : LARGE_BIT_SHIFT)) * GOLDEN_RATIO;
    rough_sum += mixed ^ mixed >> 32;
}

/* The end of a region that may not be overrun. */
static char *fenced_end(void)
{
    char *start = mmap(NULL, 2 * MIB, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    expect(start != MAP_FAILED && mprotect(start, MIB, PROT_READ | PROT_WRITE) == 0);
    return start + MIB;
}

static const uint32_t *paint(char *end, size_t zone_bytes, unsigned shift)
{
    size_t count = (zone_bytes >> shift) / 32;
    uint32_t *bits = (uint32_t *)end - count;
    bool sparse = below(2);
    for (size_t i = 0; i < count; i++)
        bits[i] = (uint32_t)(sparse ? (uint64_t)1 << below(64) : random_word());
    return bits;
}

static uintptr_t random_near(uintptr_t start, size_t size)
{
    uintptr_t choices[] = {start + below(size + 1), start + below(40) - 20,
                           start + size + below(40) - 20,
                           (start + below(size + 1)) ^ (uintptr_t)1 << below(48)};
    return choices[below(COUNT(choices))] | (below(4) ? 0 : random_word() << 48);
}

static bool is_painted(const uint32_t *bits, size_t offset, unsigned shift)
{
    return bits[(offset >> shift) / 32] & 1U << (offset >> shift) % 32;
}

static size_t try_one_shadow(char *const ends[3])
{
    size_t span_bytes = below(MOST_CHUNKS) * CHUNK_BYTES, large_bytes = below(300) * CHUNK_BYTES;
    uintptr_t spans = (1 + below(1 << 25)) << 21;
    uintptr_t large = spans + (MOST_CHUNKS + below((size_t)1 << below(28))) * CHUNK_BYTES;
    struct shadow shadow = {
        .origin = spans,
        .span_chunks = span_bytes / CHUNK_BYTES,
        .large_first_chunk = (large - spans) / CHUNK_BYTES,
        .large_chunks = large_bytes / CHUNK_BYTES,
        .span_bits = paint(ends[0], span_bytes, SPAN_BIT_SHIFT),
        .large_painted = below(4),
        .hit = note_hit,
    };
    if (shadow.large_painted)
        shadow.large_bits = paint(ends[1], large_bytes, LARGE_BIT_SHIFT);

    size_t count = below(below(64) ? USUAL_WORDS : MOST_WORDS), rarity = (size_t)1 << below(10),
           hits = 0;
    uintptr_t *words = (uintptr_t *)ends[2] - count, wanted[MOST_WORDS] = {0};
    bool any_pointer = false;
    word_count = count;
    large_start = large;
    rough_sum = 0;
    for (size_t i = 0; i < count; i++) {
        if (below(rarity))
            words[i] = below(2) ? random_word() : below(3) - 1;
        else
            words[i] = below(2) ? random_near(spans, span_bytes) : random_near(large, large_bytes);
        uintptr_t address = words[i] & ADDRESS_MASK;
        bool in_spans = address >= spans && address < spans + span_bytes;
        bool in_large = address >= large && address < large + large_bytes;
        any_pointer |= in_spans || in_large;
        if ((in_spans && is_painted(shadow.span_bits, address - spans, SPAN_BIT_SHIFT)) ||
            (in_large && shadow.large_painted &&
             is_painted(shadow.large_bits, address - large, LARGE_BIT_SHIFT)))
            wanted[i] = address;
        hits += wanted[i] != 0;
        if (wanted[i])
            note_rough_hit(address, 0);
    }
    struct shadow rough = shadow;
    rough.rough = true;
    rough.hit = note_rough_hit;
    uintptr_t wanted_sum = rough_sum;

    for (const struct kernel *kernel = kernels; kernel < kernels + KERNEL_COUNT; kernel++) {
        if (!kernel->scan || !kernel->is_usable())
            continue;
        memset(reported, 0, count * sizeof *words);
        expect(kernel->scan(&shadow, words, count, HOLDER) == any_pointer);
        expect(memcmp(reported, wanted, count * sizeof *words) == 0);
        rough_sum = 0;
        expect(kernel->scan(&rough, words, count, HOLDER) == any_pointer);
        expect(rough_sum == wanted_sum);
    }
    return hits;
}

int main(void)
{
    char *ends[] = {fenced_end(), fenced_end(), fenced_end()};
    size_t hits = 0;
    for (int round = 0; round < ROUNDS; round++)
        hits += try_one_shadow(ends);
    expect(hits > ROUNDS);
    return 0;
}
