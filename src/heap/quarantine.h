/* An audit's candidates: the freed blocks that it chooses, and paints into the shadow map. They are
 * then struck off (strike.h) or released (release.h).
 * Locks: LOCK_AUDIT. The program may be running. */
#ifndef MARKUS_HEAP_QUARANTINE_H
#define MARKUS_HEAP_QUARANTINE_H

#include "heap/span.h"
#include "os/ranges.h"

struct large_candidate {
    uintptr_t start, end;
    struct extent *extent;
    _Atomic uint64_t struck; /* a bit for each block that the extent stands for */
};

INTERNAL struct candidates {
    VECTOR(struct span *) spans; /* both are sorted */
    VECTOR(struct large_candidate) large;
    _Atomic size_t bytes;
    size_t bytes_in_berths;
    bool is_census, is_whole;
} candidates;

/* Thousands of large blocks that stay pointed to would make every audit slow. Those without pages
 * lie dormant, until so much has been freed that looking at them all is cheap beside it. */
enum { DORMANT_FROM_BLOCKS = 256 };
INTERNAL struct dormant {
    range_set addresses;
    size_t blocks, bytes, freed_before;
    _Atomic bool called;
} dormant;

/* Each returns the bytes chosen. A block that there is no memory to list is simply not chosen. */
size_t quarantine_choose_all(void);

/* Only blocks allocated in `first_epoch` or later, and among the small ones only those
 * in `pages`. */
size_t quarantine_choose_young(uint32_t first_epoch, const range_set *pages);

/* For a census. They must be ended without being released. */
size_t quarantine_choose_live(void);

/* Adds the large candidates that need no scan: no pointer to them has been found so far, or they
 * have no pages. */
void quarantine_add_unread_large(range_set *blocks);

/* Has the next full audit consider the dormant large blocks too. Locks: none. */
void quarantine_call_dormant(void);
void quarantine_add_dormant(range_set *set);

/* Gives back the addresses of dead spans and large blocks, though they are still in quarantine. */
void quarantine_unmap(void);

/* Spans are chosen from and released in slices. If this is set, it shares those among threads. */
enum { SPANS_PER_SLICE = 64 };
typedef void slice_work(size_t slice);
INTERNAL void (*quarantine_sharer)(slice_work *work, size_t slices);

/* Works on as many of the first slices of `spans` as suit one step. Returns the spans done. */
size_t quarantine_in_slices(slice_work *work, size_t spans, bool alone);

#endif
