/* --protect=bounds, and the option mte: which form they take, and the slow half of the check.
 * Locks: none needed. */
#ifndef MARKUS_RUNTIME_BOUNDS_H
#define MARKUS_RUNTIME_BOUNDS_H

#include "base/base.h"
#include "format/bounds_format.h"

/* Call before the heap starts. */
void bounds_choose(void);

/* Reports an access that leaves its object. Returns the bytes from its address to the object's end,
 * or SIZE_MAX if it is in no object with red zones. */
size_t bounds_check(uintptr_t address, size_t size, bool write);

/* The test that compiled code makes inline. It reads no page but that of `start`. */
ALWAYS_INLINE bool bounds_looks_clear(const void *start, size_t size)
{
    enum { LONGEST_BYTES = 2 * RED_ZONE_BYTES };
    const volatile uint8_t *bytes = start;
    return size - 1 < LONGEST_BYTES &&
           (uintptr_t)start % SMALLEST_PAGE_BYTES + size <= SMALLEST_PAGE_BYTES &&
           bytes[0] != RED_ZONE_VALUE && bytes[size / 2] != RED_ZONE_VALUE &&
           bytes[size - 1] != RED_ZONE_VALUE;
}

#endif
