/* Audits, as the entry points see them. Locks: none held on entry. All preserve errno. */
#ifndef MARKUS_AUDIT_AUDIT_H
#define MARKUS_AUDIT_AUDIT_H

#include "base/base.h"

/* The calling thread has reported frees. Audits, or has an audit started, if one is due, and slows
 * the thread down if the quarantine is growing faster than the markers can work.
 * Starting a thread takes glibc's locks, which some callers of free hold: `may_start_threads`. */
void audit_after_frees(bool may_start_threads);

/* For a thread that has found heap_has_grown set. An audit now may save it from growing further. */
void audit_after_growth(bool may_start_threads);

/* Audits the whole quarantine and waits. Returns whether the audit finished. */
bool audit_now(bool may_start_threads);

/* Audits, and gives back every free page. Returns whether there were any. */
bool audit_and_trim(bool may_start_threads);

/* Keeps audits from running until audit_allow, and returns true, unless that could deadlock or this
 * is a vfork child. Safe in a signal handler. */
bool audit_forbid(void);
void audit_allow(void);

/* Between those two: ends our threads, which come back when they are next needed. */
void audit_end_threads(void);

/* Starts the background thread if need be, to name the tracker that this process would use. */
const char *audit_probe_tracker(void);

/* Around fork. A raw fork cannot take the heap's locks, so `whole_heap` is false for one. */
bool audit_before_fork(bool whole_heap);
void audit_after_fork_in_parent(void);

/* Notices that this is a new process, however it was made, and takes over from the parent. */
void audit_notice_fork(bool certain);

#endif
