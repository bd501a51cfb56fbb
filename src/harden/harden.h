/* The options that go beyond prevention, and what they need at start and at exit. */
#ifndef MARKUS_HARDEN_HARDEN_H
#define MARKUS_HARDEN_HARDEN_H

#include "base/base.h"

/* Settled at start-up. */
struct checks {
    bool on;         /* every block goes through checked.h, and the usual fast paths are shut */
    bool serialised; /* it does so under LOCK_AUDIT: for revoke and dangling_file */
    bool sites;      /* where blocks are allocated and freed is recorded */
    bool quick_free; /* neither of those, nor on_free=keep, rules the short path out */
    bool canary, free_check, random_slot, random_offset, guards;
    size_t trailer_bytes; /* after each block: the canary, or else the padding */
} OWN_LINE;

INTERNAL struct checks checks;

/* Starts the heap, in the form that the options ask for. */
void harden_start_heap(void);

/* The rest of the start, for when malloc and the loader may be called. */
void harden_construct(void);

/* The process is about to end. `caller` is the return address of whatever told us. */
void harden_at_exit(const void *caller);

#endif
