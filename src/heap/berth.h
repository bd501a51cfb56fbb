/* The addresses of the rings. A *berth* is what one page table covers, so that the kernel moves a
 * chunk's pages between two in one step. Once its chunk has left, a berth is *retired*: it reads as
 * zeros, and waits for an audit as one freed block.
 * Locks: none held on entry, unless stated. */
#ifndef MARKUS_HEAP_BERTH_H
#define MARKUS_HEAP_BERTH_H

#include "base/lock.h"
#include "os/pages.h"
#include "os/ranges.h"

#define BERTH_BYTES HUGE_PAGE_BYTES

enum berth_state {
    BERTH_FREE,
    BERTH_IN_USE,
    BERTH_LEFT, /* by its chunk, and soon to be retired together with others */
    BERTH_RETIRED,
    BERTH_FOREIGN,
};

struct berth {
    struct ring_chunk *_Atomic chunk; /* NULL unless it is in use */
    uint32_t epoch;                   /* in which it was taken */
    uint32_t freed_bytes : 24;        /* of its blocks, once it is retired */
    uint32_t mapped : 1;
    _Atomic uint8_t state;
    _Atomic bool candidate; /* in the running audit, and not yet found pointed to */
    bool chosen;            /* by that audit */
};

INTERNAL struct lock berths_lock;

static inline bool berths_overlap(uintptr_t start, size_t size)
{
    return start - regions[REGION_RING].start < regions[REGION_RING].capacity ||
           (regions[REGION_RING].capacity && regions[REGION_RING].start - start < size);
}

/* Whether the map that audits paint covers the berths. */
bool berths_exist(void);

/* The berth around any address, or NULL. */
struct berth *berth_around(uintptr_t address);

/* Mapped addresses that nothing points to, or 0. They may hold stale writes. */
uintptr_t berth_take(struct ring_chunk *chunk);

/* Drops the pages, unless they have `moved_out`. Every block there has been freed, and together
 * they had `freed_bytes`. */
void berth_retire(uintptr_t start, size_t freed_bytes, bool moved_out);

/* An audit's steps, as in quarantine.h. Each returns the freed bytes that it is about.
 * Locks: LOCK_AUDIT. */
size_t berths_choose(uint32_t first_epoch);
size_t berths_end(bool release); /* those that nothing pointed to */

/* Returns whether this is the first pointer found to a candidate that can be written to. */
bool berth_strike(uintptr_t address);

/* Each pushes ranges, and leaves the set out of order. Locks: LOCK_AUDIT; berths_lock too, but for
 * the last. */
void berths_push_mapped(range_set *set);
void berths_push_unread(range_set *set); /* what is free, or in the audit's hands */
void berths_push_occupied(range_set *set);

/* Gives back the addresses of what is free, and perhaps of what is retired. Locks: LOCK_AUDIT. */
void berths_unmap(bool retired_too);

#endif
