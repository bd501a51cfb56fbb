/* The heap of debug=1. Each block has pages of addresses to itself, which fault from the moment
 * that it is freed. Small blocks share their memory all the same, as Dhurjati and Adve (2006)
 * proposed, and that memory is reused at once, under a new address. So no audit is needed.
 * Locks: LOCK_AUDIT and LOCK_STEP, unless stated. */
#ifndef MARKUS_DIAGNOSE_DEBUG_HEAP_H
#define MARKUS_DIAGNOSE_DEBUG_HEAP_H

#include "harden/notes.h"

/* The block holds zeros. NULL when out of memory. */
void *debug_heap_allocate(struct request request, const void *caller, uint32_t site);

/* Returns false if no live block starts there. */
bool debug_heap_free(const void *address, uint32_t site);

/* The process has just forked, or been forked, and may well do so again. */
void debug_heap_note_fork(void);

/* Whether the address is of this heap, and whether its record has gone. Locks: none needed. */
bool debug_heap_has(uintptr_t address);
bool debug_heap_has_forgotten(uintptr_t address);

/* The block in whose pages an address lies. `sites` may be NULL. Locks: none needed. */
struct placed debug_heap_around(uintptr_t address, struct site_note *sites);

/* Lets the program use the freed block around an address. It holds what it did if remains.h
 * has that, and otherwise zeros. Locks: LOCK_STEP. */
bool debug_heap_pardon(uintptr_t address);

/* Stops when `visit` returns false. Locks: LOCK_STEP. */
void debug_heap_each_live(bool (*visit)(uintptr_t start, size_t size, void *), void *context);

#endif
