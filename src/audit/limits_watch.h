/* Keeps an eye on the machine's limits, the more closely the nearer they are.
 * Locks: none held on entry. */
#ifndef MARKUS_AUDIT_LIMITS_WATCH_H
#define MARKUS_AUDIT_LIMITS_WATCH_H

#include "base/base.h"

/* Reads them again if that is due, or if the caller has `reason` to think that they have changed.
 * Files are read only if `may_work` lets the thread take LOCK_AUDIT. */
void limits_watch(bool reason, bool (*may_work)(void));

/* What the heap may occupy, and what it may map. Locks: none needed. */
size_t limits_watch_memory_bytes(void);
size_t limits_watch_address_bytes(void);

#endif
