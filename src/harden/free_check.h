/* Free-block checks. Freed memory holds zeros, so any other byte there is a write after free.
 * All of these abort if they find one. */
#ifndef MARKUS_HARDEN_FREE_CHECK_H
#define MARKUS_HARDEN_FREE_CHECK_H

#include "harden/notes.h"

typedef uint64_t granule __attribute__((vector_size(GRANULE_BYTES), may_alias));

/* `size` is one granule or more. As in small_wipe, overlapping loads save branches. */
ALWAYS_INLINE bool granules_are_zero(uintptr_t start, size_t size)
{
    const granule *first = (const granule *)start, *end = (const granule *)(start + size);
    granule bits;
    if (likely(size <= 4 * GRANULE_BYTES)) {
        size_t middle = size / (2 * GRANULE_BYTES);
        bits = first[0] | first[middle] | *(end - 1 - middle) | end[-1];
    } else {
        bits = end[-4] | end[-3] | end[-2] | end[-1];
        for (; first + 4 < end; first += 4)
            bits |= first[0] | first[1] | first[2] | first[3];
    }
    return !(bits[0] | bits[1]);
}

/* For freed memory that is not all zeros. */
COLD _Noreturn void free_check_report(uintptr_t start, size_t size);

/* For what is in quarantine, and for pages that have just been allocated again. */
void free_check_quarantined(uintptr_t start, size_t size);
void free_check_reused_pages(uintptr_t start, size_t size);

#endif
