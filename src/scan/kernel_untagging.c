/* With --protect=tags, a pointer holds its block whatever its tag. The tags come off in a copy of
 * the words, so that the other kernels need not know of them. */
#include "os/aliases.h"
#include "scan/kernel.h"

enum { BLOCK_WORDS = 256, PREFETCH_WORDS = 1024 };

typedef uintptr_t __attribute__((vector_size(64), aligned(8), may_alias)) word_line;
enum { LINE_WORDS = sizeof(word_line) / sizeof(uintptr_t) };

static scan_kernel *inner;

/* For one word or many. An offset within the aliases is the only kind that borrows. */
#define UNTAGGED(word, origin)                                                   \
    ({                                                                           \
        __typeof__(word) offset = ((word) - (origin)) & ADDRESS_MASK;            \
        (word) - (offset & TAG_BITS & (offset - TAG_COUNT * ALIAS_BYTES) >> 24); \
    })
_Static_assert(((0 - (ADDRESS_MASK + 1)) >> 24 & TAG_BITS) == TAG_BITS,
               "the borrow must cover tags");

ALWAYS_INLINE bool scan_untagged(const struct shadow *shadow, const scanned_word *words,
                                 size_t count, uintptr_t holder)
{
    const uintptr_t origin = shadow->origin;
    words = (const scanned_word *)in_current_alias((uintptr_t)words);
    bool any_pointer = false;
    for (size_t done = 0; done < count; done += BLOCK_WORDS) {
        OWN_LINE scanned_word copy[BLOCK_WORDS];
        size_t length = min_size(count - done, BLOCK_WORDS), i = 0;
        for (; i + LINE_WORDS <= length; i += LINE_WORDS) {
            __builtin_prefetch(words + done + i + PREFETCH_WORDS);
            word_line line = *(const word_line *)(words + done + i);
            *(word_line *)(copy + i) = UNTAGGED(line, origin);
        }
        for (; i < length; i++) {
            uintptr_t word = words[done + i];
            copy[i] = UNTAGGED(word, origin);
        }
        any_pointer |= inner(shadow, copy, length, holder + done * sizeof *words);
    }
    return any_pointer;
}

#define DEFINE_KERNEL(name, ...)                                                         \
    __VA_ARGS__ static bool name(const struct shadow *shadow, const scanned_word *words, \
                                 size_t count, uintptr_t holder)                         \
    {                                                                                    \
        return scan_untagged(shadow, words, count, holder);                              \
    }

DEFINE_KERNEL(untag_plainly, )
#ifdef __x86_64__
DEFINE_KERNEL(untag_with_avx2, __attribute__((target("avx2"))))
DEFINE_KERNEL(untag_with_avx512, __attribute__((target("avx512f"))))
#endif

scan_kernel *kernel_untagging(scan_kernel *kernel)
{
    inner = kernel;
#ifdef __x86_64__
    if (kernel == kernel_avx512 || kernel == kernel_avx2)
        return kernel == kernel_avx2 ? untag_with_avx2 : untag_with_avx512;
#endif
    return untag_plainly;
}
