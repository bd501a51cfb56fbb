/* The spans that no thread owns, by pool and size class. Those with free slots wait in a list.
 * Locks: none held on entry, unless stated. */
#ifndef MARKUS_HEAP_POOL_H
#define MARKUS_HEAP_POOL_H

#include "heap/span.h"

void pools_init(void);

/* Gives up `old`, if any, and takes a span that has a free slot. NULL if there is none. */
struct span *pool_exchange(unsigned bin, struct span *old);

void pool_give_up(struct span *span);

/* Slots of the span have become free. Lists it, or destroys it if all are: the paper's block sweep.
 * Locks: LOCK_AUDIT. */
void pool_reconsider(struct span *span);

/* Gives the kernel every page of a listed span on which all slots are free. Returns the bytes.
 * Locks: LOCK_AUDIT. */
size_t pools_purge(void);

/* The same for some slots of one span, none of which anybody may take meanwhile. */
size_t pool_purge_slots(struct span *span, size_t from, size_t to);

void pools_for_each_lock(void (*action)(struct lock *));

#endif
