/* Where pointers can be: joins what the heap and the world know. Locks: LOCK_AUDIT. */
#ifndef MARKUS_AUDIT_ROOTS_H
#define MARKUS_AUDIT_ROOTS_H

#include "world/stop.h"
#include "world/written.h"

struct roots {
    /* `visible` lacks our metadata and the large blocks that need no scan. `dense` is the part of
     * the span zone that is ours and mapped. */
    struct memory memory;

    /* Read whole, in every stop: registers, added roots, and stacks in shared mappings. */
    range_set always;

    range_set pages; /* that the stop has to read */
    struct stop stop;
};

/* Adds the pages that a stop has to read. Returns why it cannot, or NULL. */
typedef const char *page_finder(const struct memory *memory, range_set *pages);

/* Stops the program and finds the roots: every written page, unless `find_pages` knows better.
 * Returns why it could not, or NULL. Whatever the outcome, roots_resume must follow. */
const char *roots_stop(struct roots *roots, uint64_t patience_ns, enum curiosity curiosity,
                       page_finder *find_pages);

/* During the stop, of pages that are not among the roots. The second takes descriptors in place. */
page_sieve roots_keep_written, roots_keep_written_here;

/* `unread` is what the scan found inaccessible. Releases the roots, and returns the pause. */
uint64_t roots_resume(struct roots *roots, const range_set *unread);

/* Lists the memory while the program runs, so it may be out of date at once. Only for a thread with
 * descriptors of its own. Whatever the outcome, listing_close and listing_release must follow. */
const char *roots_glimpse(struct memory *memory);

size_t roots_bytes_outside_heap(const range_set *pages);

#endif
