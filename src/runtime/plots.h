/* The small blocks of pools. A pool owns plots: runs of slots that stay its own for ever. Each
 * adds a quarter to it. The first few are cut from spans that the thread's pools share, so that a
 * pool of three blocks does not take a page; later ones are whole spans. No such span is ever given
 * up, but the pages of a plot go back to the kernel once it is idle.
 *
 * A pool whose blocks die young moves their pages on, as a ring does. It uses long plots,
 * called chunks, and moves the pages of a dead one to the next, which is a chunk of the same pool.
 * Locks: none held on entry. Only the pool's thread may pass it. */
#ifndef MARKUS_RUNTIME_PLOTS_H
#define MARKUS_RUNTIME_PLOTS_H

#include "heap/cache.h"
#include "heap/segregation.h"

struct pool {
    struct context_bin entry;
    struct plot *loaded;  /* the one that the bin draws on */
    struct plot *untried; /* the first that has not been searched since the last audit */
    struct plot *first, *last;
    struct plot *earlier; /* the last that was used up */
    struct plot *chunks;  /* a ring; they are also at the front of the list */
    size_t dead_bytes;    /* of the plots that have lately died in a row */
    size_t bytes;
    size_t released; /* usage.released when that search began */
    struct pool *older;
};

/* What is left of a thread's shared span of one bin. */
struct quarry {
    struct span *span;
    unsigned used;
};

/* Puts free slots in the pool's bin. False when out of memory. */
bool plots_refill(struct pool *pool, struct quarry *quarry);

/* Puts one slot in `bin`, which nothing will have again. False when out of memory. */
bool plots_spend_slot(struct bin *bin, unsigned number, struct quarry *quarry);

/* As in struct segregation. */
void plots_make_room(size_t size);
size_t plots_purge(bool all);
INTERNAL struct lock plots_lock;

#endif
