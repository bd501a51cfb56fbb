/* What becomes of the pages of a freed extent while its addresses wait for an audit.
 * Locks: LOCK_AUDIT at most. The extent is the caller's alone. */
#ifndef MARKUS_HEAP_RETIRE_H
#define MARKUS_HEAP_RETIRE_H

#include "heap/usage.h"

enum disposal {
    DISPOSAL_RESIDENT,  /* still there: wiped, or kept */
    DISPOSAL_DISCARDED, /* gone, and read as zero */
    DISPOSAL_GUARDED,   /* gone, and an access faults */
};

enum disposal retire_dispose(struct extent *block);

/* Undoes that. Returns the kind of free extent that the block has become, or EXTENT_QUARANTINED. */
enum extent_kind retire_restore(const struct extent *block);

/* A block of this size has been allocated, and could have used the pages of a freed one. */
void retire_note_demand(size_t size);

/* Carries the contents of pages that are about to be freed to others that have never been touched.
 */
void retire_carry(uintptr_t from, uintptr_t to, size_t size);

#endif
