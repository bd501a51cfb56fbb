/* Our threads, the auditor and the markers: when they start and end.
 * Locks: LOCK_AUDIT, unless stated. */
#ifndef MARKUS_AUDIT_CREW_H
#define MARKUS_AUDIT_CREW_H

#include "policy/facts.h"

/* Counts in the threads that could be started. Locks: none. */
void crew_add_hopes(struct facts *facts);

/* Starts those that it can. Calls malloc, and takes glibc's locks. */
void crew_start(bool auditor, bool markers);

/* Learns which calls an inherited seccomp filter allows, unless that is known. */
void crew_try_sandbox(void);

/* They come back when they are next needed. */
void crew_end(void);

/* In a new process, where they do not exist. */
void crew_forget(void);

/* Whether starting them has taken so long that it may be waiting for a lock of glibc's which the
 * caller holds. Locks: none. */
bool crew_is_held_up(void);

#endif
