/* The checked heap: the same heap, in which each block has a note of its exact size and place, and
 * so can have canaries, guards and recorded stacks. For when checks.on is set.
 * Locks: LOCK_AUDIT at most. */
#ifndef MARKUS_HARDEN_CHECKED_H
#define MARKUS_HARDEN_CHECKED_H

#include "harden/checked_small.h"

/* Starts the heap, in the form that the options ask for. */
void checked_start_heap(void);

/* NULL when out of memory. */
void *checked_allocate(struct request request);

/* These two take a live block, and abort if its canaries are damaged. They return what
 * heap_quarantine and heap_resize do. */
bool checked_free(void *address);
void *checked_resize(void *address, size_t size);

#endif
