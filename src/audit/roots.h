/* Where pointers can be: the memory that an audit has to read.
 * Locks: LOCK_AUDIT. */
#ifndef MARKUS_AUDIT_ROOTS_H
#define MARKUS_AUDIT_ROOTS_H

#include "os/pagemap.h"
#include "world/stop.h"

struct roots {
    /* Private, readable memory, without our metadata and without large blocks that need no scan.
     * Of this, only the pages that the process has written matter. */
    range_set visible;

    /* The part of the span zone that is ours and mapped. */
    range_set spans;

    /* Read whole, in every stop: registers, added roots, and stacks in shared mappings. */
    range_set always;

    /* The anonymous mappings among `visible`, one by one. Not a set: neighbours may touch. */
    range_set anonymous;

    int pagemap; /* open until the roots are released, or negative */
    bool listed; /* by /proc, and not from memory */
    size_t mappings;
    struct stop stop;
};

/* Stops the program and finds the roots. Returns why it could not, or NULL.
 * Whatever the outcome, roots_resume must follow. */
const char *roots_stop(struct roots *roots, uint64_t patience_ns);

/* `unread` is what the scan found inaccessible. Releases the roots, and returns the pause. */
uint64_t roots_resume(struct roots *roots, const range_set *unread);

/* Finds the roots while the program runs, so they may be out of date at once. Only for a thread
 * with descriptors of its own. Whatever the outcome, roots_release must follow. */
const char *roots_glimpse(struct roots *roots);
void roots_release(struct roots *roots);

/* Adds the pages of `ranges` that the process may have written. Returns why it cannot, or NULL. */
const char *roots_written_pages(const struct roots *roots, const range_set *ranges,
                                range_set *found);

size_t roots_bytes_outside_heap(const range_set *pages);

#endif
