/* The background thread. It runs the concurrent audits, and gives memory back once the program has
 * gone quiet. With nothing to do it sleeps without a timer. */
#ifndef MARKUS_AUDIT_AUDITOR_H
#define MARKUS_AUDIT_AUDITOR_H

#include "base/base.h"

/* How long an audit that nobody is waiting for gives a thread to stop. */
#define USUAL_PATIENCE_NS (250 * NS_PER_MS)

/* Locks: LOCK_AUDIT for these. Starting calls malloc. */
bool auditor_start(void);
void auditor_set_markers(unsigned markers);
void auditor_end(void);
void auditor_forget(void); /* in a new process */

/* The rest need no lock. */
bool auditor_is_running(void);

/* Asks for a concurrent audit, if the trigger still calls for one by then. */
void auditor_request(void);
bool auditor_is_busy(void);

/* Waits until the audit that is under way or requested has ended, or for the timeout; may return
 * early. False means that it has yet to begin. A caller from within glibc must then go on: whoever
 * has LOCK_AUDIT may be starting or joining a thread, and need a lock that the caller holds. */
bool auditor_await(uint64_t timeout_ns);

/* Has a full concurrent audit made, and waits. Returns false if it failed or was not made. */
bool auditor_audit_now(void);

/* There is memory to give back if the program goes quiet. */
void auditor_wake(void);

#endif
