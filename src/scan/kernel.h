/* The scan kernels: which of these words point to a painted part of the shadow map? */
#ifndef MARKUS_SCAN_KERNEL_H
#define MARKUS_SCAN_KERNEL_H

#include "heap/shadow.h"

/* A pointer may carry a tag above these bits. */
#define ADDRESS_MASK (((uintptr_t)1 << 48) - 1)

typedef uintptr_t __attribute__((may_alias)) scanned_word;

/* `words` are the contents of the memory at `holder`, or a copy. Returns whether any of them
 * points into either zone, painted or not. */
typedef bool scan_kernel(const struct shadow *shadow, const scanned_word *words, size_t count,
                         uintptr_t holder);

scan_kernel kernel_scalar, kernel_avx2, kernel_avx512, kernel_neon;

scan_kernel kernel_avx2_tagged, kernel_avx512_tagged;

/* Returns a kernel that strips the tags of aliases, and then runs this one. Locks: LOCK_AUDIT. */
scan_kernel *kernel_untagging(scan_kernel *kernel);

struct kernel {
    const char *name;
    bool (*is_usable)(void);
    scan_kernel *scan; /* NULL on the other architecture */
};

/* Indexed by the kernel option, with the faster of each architecture later. */
enum { KERNEL_COUNT = 5 };
INTERNAL const struct kernel kernels[KERNEL_COUNT];

#endif
