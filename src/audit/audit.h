/* Audits, as the entry points see them. Locks: none held on entry. All preserve errno.
 * Starting a thread takes glibc's locks, which some callers hold: `may_start_threads`. */
#ifndef MARKUS_AUDIT_AUDIT_H
#define MARKUS_AUDIT_AUDIT_H

#include "audit/handover.h"

/* The calling thread has reported frees. Audits, or has an audit started, if one is due, and slows
 * the thread down if the quarantine is growing faster than the markers can work. */
void audit_after_frees(bool may_start_threads);

/* For a thread that has found heap_has_grown set. An audit now may save it from growing further. */
void audit_after_growth(bool may_start_threads);

/* For a thread that needs to know now what an inherited seccomp filter allows. */
void audit_try_sandbox(void);

/* Audits the whole quarantine and waits. Returns whether the audit finished. */
bool audit_now(bool may_start_threads);

/* For malloc_trim. Gives back free pages, after an audit if that pays. Returns whether there were
 * any. */
bool audit_and_trim(bool may_start_threads);

/* There is no memory for `size` bytes. Audits, gives back every free page, and with `unmap` the
 * addresses too. Returns false if it has lately done so, and could gain little; never for size 0.
 */
bool audit_make_room(size_t size, bool unmap, bool may_start_threads);

/* The kernel has refused the program a mapping. Returns whether another try could succeed. */
bool audit_make_room_for_program(void);

/* Starts the background thread if need be, to name the tracker that this process would use. */
const char *audit_probe_tracker(void);

/* Somebody's wrapper stands before our free, and hides which of its callers hold glibc's locks.
 * Threads then start only from malloc, which glibc does not call under those. */
void audit_note_wrapped_free(void);

#endif
