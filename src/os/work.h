/* Long work on the heap: an audit, a trim, or starting and ending our threads. One goes on at a
 * time, under LOCK_AUDIT, and in short steps, under LOCK_STEP. A call such as fork or exec waits
 * only for the step, and the work goes on after it. */
#ifndef MARKUS_OS_WORK_H
#define MARKUS_OS_WORK_H

#include "base/base.h"

bool work_begin(uint64_t timeout_ns);
void work_end(void);
bool work_is_under_way(void);

/* Ends one step and begins the next. A child may be copied here, and must find the heap whole. Does
 * nothing under any other lock. Returns false from when the work should be given up. */
bool work_step(void);

/* Like work_begin, but has the work of our own threads given up. */
void work_take_over(void);

/* Keeps all work between two steps, until work_resume. */
bool work_hold(uint64_t timeout_ns);
void work_resume(void);

/* For a thread that has jumped out of any of the above. */
void work_abandon(void);

/* In a new process. Returns whether another thread was at work, which nobody will finish. */
bool work_forget(void);

#endif
