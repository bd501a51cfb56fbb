/* What the policy is told about this process, and has learnt from it. Locks: none. */
#ifndef MARKUS_AUDIT_SITUATION_H
#define MARKUS_AUDIT_SITUATION_H

#include "policy/plan.h"

/* Both are written under LOCK_AUDIT. */
INTERNAL struct lessons lessons;
INTERNAL _Atomic unsigned running_markers;

/* With the threads that are running now, and without the time. */
void situation_gather(struct facts *facts);

/* Tells the heap what the policy allows it. */
void situation_share_out(const struct facts *facts);

/* Counts the threads that free memory between two audits. */
void situation_count_as_busy(void);

/* Whether the caller, once counted, has freed enough since the last audit to wait for the next. */
bool situation_is_in_debt(void);

unsigned situation_take_busy_threads(void);

#endif
