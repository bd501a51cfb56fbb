/* The background thread. It runs the concurrent audits, and gives memory back once the program has
 * gone quiet. With nothing to do it sleeps without a timer. */
#ifndef MARKUS_AUDIT_AUDITOR_H
#define MARKUS_AUDIT_AUDITOR_H

#include "base/base.h"

/* Locks: LOCK_AUDIT for these. Starting calls malloc. */
bool auditor_start(void);
void auditor_end(void);
void auditor_forget(void); /* in a new process */

/* Asks for a full audit, or else for one if the policy still calls for it by then. Returns what to
 * pass to auditor_has_served. */
uint32_t auditor_request(bool full, bool growing);

/* The rest need no lock. */
bool auditor_is_running(void);
bool auditor_is_busy(void);
bool auditor_has_served(uint32_t request, bool *finished);

/* Waits until the audit that is under way or requested has ended, or for the timeout; may return
 * early. False means that it has yet to begin. A caller from within glibc must then go on: whoever
 * has LOCK_AUDIT may be starting or joining a thread, and need a lock that the caller holds. */
bool auditor_await(uint64_t timeout_ns);

/* There is memory to give back if the program goes quiet. */
void auditor_wake(void);

#endif
