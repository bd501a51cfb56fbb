/* The scan kernels: which of these words point to a painted part of the shadow map? */
#ifndef MARKUS_SCAN_KERNEL_H
#define MARKUS_SCAN_KERNEL_H

#include "base/base.h"

/* A pointer may carry a tag above these bits. */
#define ADDRESS_MASK (((uintptr_t)1 << 48) - 1)

/* Bounds are counted in chunks, so that they fit a 32-bit lane. */
enum { CHUNK_SHIFT = 17, SPAN_BIT_SHIFT = 4, LARGE_BIT_SHIFT = 12 };

/* One bit per 16 bytes of the span zone, and one per 4 KiB of the large zone. */
struct shadow {
    uintptr_t origin; /* of the span zone */
    uint32_t span_chunks, large_first_chunk, large_chunks;
    const uint32_t *span_bits, *large_bits;
    bool large_painted; /* if not, large_bits need not be read */

    /* The word at `holder` points to the painted `address`. */
    void (*hit)(uintptr_t address, uintptr_t holder);
};

typedef uintptr_t __attribute__((may_alias)) scanned_word;

/* `words` are the contents of the memory at `holder`, or a copy. Returns whether any of them
 * points into either zone, painted or not. */
typedef bool scan_kernel(const struct shadow *shadow, const scanned_word *words, size_t count,
                         uintptr_t holder);

scan_kernel kernel_scalar, kernel_avx2, kernel_avx512, kernel_neon;

struct kernel {
    const char *name; /* as the kernel option spells it */
    bool (*is_usable)(void);
    scan_kernel *scan;
};

/* This architecture's kernels, the fastest first. An entry without a name ends them. */
INTERNAL const struct kernel kernels[];

#endif
