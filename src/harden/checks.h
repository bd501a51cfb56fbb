/* Which of the options that go beyond prevention are on. */
#ifndef MARKUS_HARDEN_CHECKS_H
#define MARKUS_HARDEN_CHECKS_H

#include "base/base.h"

/* Settled at start-up. */
struct checks {
    bool on;         /* every block goes through checked.h, and the usual fast paths are shut */
    bool serialised; /* it does so under LOCK_AUDIT: for revoke, and where sites is set */
    bool debug;      /* the blocks are those of diagnose/debug_heap.h instead */
    bool sites;      /* where blocks are allocated and freed is recorded */
    bool quick_free; /* neither of those, nor on_free=keep, rules the short path out */
    bool canary, free_check, random_slot, random_offset, guards;
} OWN_LINE;

INTERNAL struct checks checks;

void checks_settle(void);

#endif
