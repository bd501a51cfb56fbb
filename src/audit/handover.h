/* Handing the heap over to a copy of the process. */
#ifndef MARKUS_AUDIT_HANDOVER_H
#define MARKUS_AUDIT_HANDOVER_H

#include "base/base.h"

/* Whether the caller may audit, or wait for an audit: not if that could deadlock, or in a vfork
 * child. Safe in a signal handler. */
bool audit_is_possible(void);

/* Around fork. A raw fork cannot take the heap's locks, so `whole_heap` is false for one. The
 * caller has blocked its signals, and `mask` is what it had before. That comes back after the fork,
 * or at once if this returns false. */
bool audit_before_fork(bool whole_heap, uint64_t mask);
void audit_after_fork_in_parent(void);

/* Notices that this is a new process, however it was made, and takes over from the parent. */
void audit_notice_fork(bool certain);

#endif
