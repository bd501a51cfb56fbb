/* Where the pages of spans and large blocks come from. Locks: none held, unless stated. */
#ifndef MARKUS_HEAP_BACKING_H
#define MARKUS_HEAP_BACKING_H

#include "heap/usage.h"

/* Fresh pages are faulted in ahead of use only if they will all be touched: `dense`. NULL when out
 * of memory. */
struct extent *backing_for_span(size_t size, bool dense);

/* Faults in the pages of a new chunk. Returns whether they are one huge page. */
bool backing_for_chunk(uintptr_t start, size_t size);

/* Addresses in the large zone that have no pages, and are from now on the keeper's, if there is
 * one. NULL when out of memory. Locks: the zone's. */
struct extent *backing_take_fresh(struct keeper *keeper, size_t size, size_t alignment);

/* Finds pages for a block that has been made of such addresses, or room for them. */
void backing_for_large(const struct extent *block, bool zeroed);

/* `size` fresh bytes are about to be touched, because nothing idle would do. Gives back as many
 * idle ones, if there are plenty, so that the peak does not rise. */
void backing_make_room(size_t size, bool large);

/* Whether pages may move merely to save audits. */
bool backing_can_move(void);

/* Whether moving so many bytes of pages is possible, and better than faulting them in. */
bool backing_worth_moving(size_t size);

#endif
