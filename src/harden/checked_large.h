/* Large blocks of the checked heap. With guards, the first and the last page of the extent fault,
 * and the block lies as close to the last as its alignment allows. Locks: LOCK_AUDIT at most. */
#ifndef MARKUS_HARDEN_CHECKED_LARGE_H
#define MARKUS_HARDEN_CHECKED_LARGE_H

#include "harden/notes.h"

/* Leaves `headroom` bytes to grow into. If `like` is not 0, the block starts at the same place in a
 * page as that address does. NULL when out of memory. */
void *checked_large_allocate(struct request request, size_t headroom, uintptr_t like);

/* The bytes that the block and its trailer may take where it is. */
size_t checked_large_capacity(const struct placed *block);

/* The program may have protected or unmapped the pages on either side of the block's ends. Opens
 * them if need be, and returns whether they can be read. */
bool checked_large_open_ends(const struct placed *block);

#endif
