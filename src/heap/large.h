/* Blocks of whole pages: those too large for a span, and those aligned to a page or more.
 * Locks: none held on entry. */
#ifndef MARKUS_HEAP_LARGE_H
#define MARKUS_HEAP_LARGE_H

#include "heap/block.h"
#include "heap/retire.h"
#include "os/pages.h"

/* These two are LOCK_STEP's. The second are without pages, and audits pass them over. */
INTERNAL struct extent *large_quarantined, *large_dormant;

/* Live, and pointer-free or guarded. Guarded by the zone's lock. */
INTERNAL struct extent *large_partly_read;

static inline size_t large_piece_bytes(const struct extent *extent)
{
    return extent->piece_pages ? extent->piece_pages * page_bytes : extent->size;
}

void large_init(void);

/* The size includes the padding, and if `guarded` a page at each end that faults. NULL when out of
 * memory. */
void *large_allocate(struct request request, bool guarded);

/* Makes a plain block of a taken extent that has been wiped. The caller counts it. */
void large_hand_out(struct extent *block, bool resident, bool zeroed);

struct block large_around(uintptr_t address);

/* Ends the life of the block that starts there, which is then the caller's. NULL if there is none.
 */
struct extent *large_claim(uintptr_t start);

/* For a claimed block. Returns the bytes that keep their pages, which the caller counts as freed.
 */
size_t large_quarantine(struct extent *block);

/* The last step of that. */
void large_leave_to_audits(struct extent *block, enum disposal disposal);

/* Adds what has been freed since the last call to large_quarantined. Locks: LOCK_STEP. */
void large_gather_freed(void);

/* Grows or shrinks a live block where it is. A tail that is cut off is quarantined. */
bool large_resize(uintptr_t start, size_t size);

/* Grows a live block by moving it, for when there is no room to map a second one. The caller frees
 * the old one, which is unmapped. NULL if it cannot. */
void *large_relocate(uintptr_t start, size_t size);

/* Carries whole pages of a block that is about to be freed into one that has just been allocated.
 * They need not be the first of either. */
void large_transfer(uintptr_t from, uintptr_t to, size_t size);

/* Takes a block out of quarantine, unless the kernel refuses. All such must be handed back to the
 * zone within the same step. Locks: LOCK_AUDIT. */
bool large_release(struct extent *block);
void large_hand_back_released(void);

/* An audit has found a pointer to the block. If that keeps happening it loses its pages, and if it
 * `may_sleep` it becomes dormant, which this returns. Locks: LOCK_AUDIT. */
enum { AUDITS_UNTIL_STUCK = 2 };
bool large_hold(struct extent *block, bool may_sleep);

/* Gives back the addresses of what is in quarantine and not dormant. Locks: LOCK_AUDIT. */
void large_unmap_quarantined(void);

/* Lets the sealed blocks join their neighbours' mappings again. They stay quarantined and without
 * pages. Locks: LOCK_AUDIT. */
void large_give_back_mappings(void);

#endif
