/* One audit from start to finish: choose, mark, release, account. */
#ifndef MARKUS_AUDIT_CYCLE_H
#define MARKUS_AUDIT_CYCLE_H

#include "audit/outcome.h"
#include "base/lock.h"

INTERNAL struct lock audit_lock;

/* The caller fills in the first four fields. Returns whether the audit finished. If it did not,
 * nothing was released. Locks: LOCK_AUDIT. */
bool cycle_run(struct audit audit);

#endif
