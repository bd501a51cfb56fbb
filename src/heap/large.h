/* Blocks of whole pages: those too large for a span, and those aligned to a page or more.
 * Locks: none held on entry. */
#ifndef MARKUS_HEAP_LARGE_H
#define MARKUS_HEAP_LARGE_H

#include "heap/block.h"
#include "heap/retire.h"

/* Guarded by the zone's lock. */
INTERNAL struct extent *large_quarantined;
INTERNAL struct extent *large_dormant; /* in quarantine, without pages, and passed over by audits */
INTERNAL struct extent *large_partly_read; /* live, and pointer-free or guarded */

void large_init(void);

/* The size includes the padding, and if `guarded` a page at each end that faults. NULL when out of
 * memory. */
void *large_allocate(struct request request, bool guarded);

struct block large_around(uintptr_t address);

/* Returns false, having done nothing, unless a live block starts there. */
bool large_quarantine(uintptr_t start);

/* Grows or shrinks a live block where it is. A tail that is cut off is quarantined. */
bool large_resize(uintptr_t start, size_t size);

/* Grows a live block by moving it, for when there is no room to map a second one. The caller frees
 * the old one, which is unmapped. NULL if it cannot. */
void *large_relocate(uintptr_t start, size_t size);

/* Carries whole pages of a block that is about to be freed into one that has just been allocated.
 * They need not be the first of either. */
void large_transfer(uintptr_t from, uintptr_t to, size_t size);

/* Drops the stale extents that nobody has taken, if they would otherwise pile up. For just before
 * an audit adds more. Locks: LOCK_AUDIT. */
void large_vacate_unwanted(void);

/* Drops them if they keep too many pages, for just after it, or in any case. Locks: LOCK_AUDIT. */
void large_vacate_surplus(void);
void large_vacate(void);

/* Takes the guards off so many shut neighbours in one call, just before their release.
 * Locks: LOCK_AUDIT. */
void large_open(struct extent *first, size_t size, size_t count);

/* Makes a quarantined block free, unless the kernel refuses. Locks: LOCK_AUDIT. */
bool large_release(struct extent *block);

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
