/* --protect=bounds, and the option mte: which form they take, and the slow half of the check.
 * Locks: none needed. */
#ifndef MARKUS_RUNTIME_BOUNDS_H
#define MARKUS_RUNTIME_BOUNDS_H

#include "base/base.h"

/* Call before the heap starts. */
void bounds_choose(void);

/* Reports an access that leaves its object. Returns the bytes from its address to the object's end,
 * or SIZE_MAX if it is in no object with red zones. With a size, that may also mean "enough". */
size_t bounds_check(uintptr_t tagged, size_t size, bool write);

#endif
