/* With --protect=tags, a pointer holds its block whatever its tag. The tags come off in a copy of
 * the words, so that a kernel need not know of them. The AVX-512 one does, and is spared the copy.
 */
#include "os/aliases.h"
#include "scan/kernel.h"

enum { BLOCK_WORDS = 256, PREFETCH_WORDS = 1024 };

typedef uintptr_t __attribute__((vector_size(32), aligned(8), may_alias)) word_vector;
enum { VECTOR_WORDS = sizeof(word_vector) / sizeof(uintptr_t) };

/* For one word or many. An offset within the aliases is the only kind that borrows. */
#define UNTAGGED(word, origin)                                                   \
    ({                                                                           \
        __typeof__(word) offset = ((word) - (origin)) & ADDRESS_MASK;            \
        (word) - (offset & TAG_BITS & (offset - TAG_COUNT * ALIAS_BYTES) >> 24); \
    })
_Static_assert(((0 - (ADDRESS_MASK + 1)) >> 24 & TAG_BITS) == TAG_BITS,
               "the borrow must cover tags");

ALWAYS_INLINE bool scan_untagged(scan_kernel *inner, const struct shadow *shadow,
                                 const scanned_word *words, size_t count, uintptr_t holder)
{
    const uintptr_t origin = shadow->origin;
    words = (const scanned_word *)in_current_alias((uintptr_t)words);
    bool any_pointer = false;
    for (size_t done = 0; done < count; done += BLOCK_WORDS) {
        OWN_LINE scanned_word copy[BLOCK_WORDS];
        size_t length = min_size(count - done, BLOCK_WORDS), i = 0;
        for (; i + VECTOR_WORDS <= length; i += VECTOR_WORDS) {
            __builtin_prefetch(words + done + i + PREFETCH_WORDS);
            word_vector some = *(const word_vector *)(words + done + i);
            *(word_vector *)(copy + i) = UNTAGGED(some, origin);
        }
        for (; i < length; i++) {
            uintptr_t word = words[done + i];
            copy[i] = UNTAGGED(word, origin);
        }
        any_pointer |= inner(shadow, copy, length, holder + done * sizeof *words);
    }
    return any_pointer;
}

static scan_kernel *chosen;

static bool untag_for_chosen(const struct shadow *shadow, const scanned_word *words, size_t count,
                             uintptr_t holder)
{
    return scan_untagged(chosen, shadow, words, count, holder);
}

#ifdef __x86_64__
__attribute__((target("avx2"))) bool kernel_avx2_tagged(const struct shadow *shadow,
                                                        const scanned_word *words, size_t count,
                                                        uintptr_t holder)
{
    return scan_untagged(kernel_avx2, shadow, words, count, holder);
}
#endif

scan_kernel *kernel_untagging(scan_kernel *kernel)
{
#ifdef __x86_64__
    if (kernel == kernel_avx512 || kernel == kernel_avx2)
        return kernel == kernel_avx2 ? kernel_avx2_tagged : kernel_avx512_tagged;
#endif
    chosen = kernel;
    return untag_for_chosen;
}
