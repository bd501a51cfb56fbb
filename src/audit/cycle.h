/* One audit from start to finish: plan, choose, mark, release, account. Locks: LOCK_AUDIT. */
#ifndef MARKUS_AUDIT_CYCLE_H
#define MARKUS_AUDIT_CYCLE_H

#include "audit/record.h"

/* Plans for the threads that are running. `growing` and `asked` are as in the facts. */
void cycle_plan(struct audit *audit, bool growing, bool asked);

/* Returns whether the audit finished. If it did not, nothing was released. A plan with rounds is
 * only for the thread that has the tracker open. */
bool cycle_run(struct audit *audit);

#endif
