/* What the tools for finding bugs need at start, at exit, and around each call of the checked heap.
 * `caller` is the entry point's return address. Locks: none held on entry. */
#ifndef MARKUS_DIAGNOSE_DIAGNOSE_H
#define MARKUS_DIAGNOSE_DIAGNOSE_H

#include "harden/checked.h"

void diagnose_start_heap(void);

/* One of these, when malloc and the loader may be called. */
void diagnose_construct(bool serving);
void diagnose_construct_excluded(void);

void diagnose_at_exit(const void *caller);

/* Around a fork. The first is only for one that holds LOCK_STEP. */
void diagnose_before_fork(void);
void diagnose_after_fork(bool in_child);

/* The calls of checked.h and placed_around, for when checks.serialised is set. */
void *diagnose_allocate(struct request request, const void *caller);
bool diagnose_free(void *address, const void *caller);
void *diagnose_resize(void *address, size_t size, const void *caller);
struct placed diagnose_find(uintptr_t address);

#endif
