/* The spans that no thread owns, by pool and size class. Those with free slots wait on a shelf.
 * Locks: none held on entry, unless stated. */
#ifndef MARKUS_HEAP_SHELF_H
#define MARKUS_HEAP_SHELF_H

#include "heap/span.h"

void shelves_init(void);

/* Gives up `old`, if any, and takes a span that has a free slot. NULL if there is none. */
struct span *shelf_exchange(unsigned bin, struct span *old);

void shelf_give_up(struct span *span);

/* Gives up a dead span whose pages have gone. Returns the bytes that it has in quarantine. */
size_t shelf_retire(struct span *span);

/* Slots of these spans have become free. Lists each, or destroys it if all are: the paper's block
 * sweep. The array is used up. Locks: LOCK_AUDIT, or a marker's share of it. */
void shelves_reconsider(struct span **spans, size_t count);

/* Gives the kernel the pages on which all slots are free, in all listed spans or in those that have
 * long been. Returns the bytes. Locks: LOCK_AUDIT. */
size_t shelves_purge(bool all);

/* The same for some slots of one span, none of which anybody may take meanwhile. */
size_t shelf_purge_slots(struct span *span, size_t from, size_t to);

/* Retires the dead spans of which one part in `least_share` or more is in quarantine, and has been
 * held by `least_audits`. Returns their bytes. Locks: LOCK_AUDIT. */
size_t shelves_retire_dead(unsigned least_share, unsigned least_audits);

/* Gives back the addresses of retired spans too, though nothing else of ours may have them yet.
 * Locks: LOCK_AUDIT. */
void shelves_unmap_retired(void);

void shelves_for_each_lock(void (*action)(struct lock *));

#endif
