/* What becomes of the pages of freed memory while its addresses wait for an audit.
 * Locks: LOCK_AUDIT at most. The memory is the caller's alone. */
#ifndef MARKUS_HEAP_RETIRE_H
#define MARKUS_HEAP_RETIRE_H

#include "heap/usage.h"

enum disposal {
    DISPOSAL_RESIDENT,  /* still there: wiped, or kept */
    DISPOSAL_DISCARDED, /* gone, and read as zero */
    DISPOSAL_GUARDED,   /* gone, and an access faults */
    DISPOSAL_UNMAPPED,  /* the same, and the addresses do not count towards any limit */
};

/* Zeroes a range, without writing to a page that holds zeros already, and so may not exist. */
void retire_wipe(uintptr_t start, size_t size);

/* Whether memory that was wiped in free may lose its pages afterwards. */
bool retire_is_allowed(void);

/* Moves the pages to fresh addresses, and returns those, or NULL. They may hold anything. */
struct extent *retire_move(struct zone *zone, uintptr_t start, size_t size, struct keeper *keeper);

/* Lets the range that they have left join its neighbours. Fails if it is locked. */
bool retire_moved(uintptr_t start, size_t size);

/* For an extent in quarantine. Nobody else will be given the addresses, since they lie in our
 * window, far from where the kernel looks. */
bool retire_unmap(struct extent *extent);

/* Whether the last block of about that size that this thread freed was hardly used. */
#define MOST_SPARSE_BYTES (4 * MIB)
bool retire_expects_sparse(size_t size);

/* Leaves a large block with only its first pages, wiped. Now and then this looks at how much was
 * used, to correct `head_pages`, which starts as 0, or to return false. */
enum { MOST_HEAD_PAGES = 8 };
bool retire_all_but_head(const struct extent *block, uint8_t *head_pages);

enum disposal retire_dispose(struct extent *block);

/* Undoes that. Returns the kind of free extent that the block has become, or EXTENT_QUARANTINED. */
enum extent_kind retire_restore(const struct extent *block);

/* The same for what is not guarded, and has been wiped. */
static inline enum extent_kind retire_kind_when_free(enum disposal disposal)
{
    return disposal == DISPOSAL_UNMAPPED ? EXTENT_HOLE : disposal ? EXTENT_STALE : EXTENT_IDLE;
}

/* A block of this size has been allocated, and could have used the pages of a freed one. */
void retire_note_demand(size_t size);

/* Carries the contents of pages that are about to be freed to others that have none. */
void retire_carry(uintptr_t from, uintptr_t to, size_t size);

#endif
