/* Each thread's first and last contact with us. */
#ifndef MARKUS_PROCESS_ARRIVAL_H
#define MARKUS_PROCESS_ARRIVAL_H

#include "base/base.h"

void arrivals_init(void);

/* Makes the calling thread known to audits, and counts it among those that keep the process alive.
 * `stack_bytes` may be 0. */
void thread_arrives(size_t stack_bytes);

/* The calling thread is ending. If it is the last, so do ours. */
void thread_leaves(void);

/* For a program that needs every pthread key. Without ours, the end of the last thread goes unseen,
 * so our threads end now and for good. Returns false if there is none to give. */
bool arrivals_give_up_key(void);

void threads_recount_after_fork(void);

/* Whether a thread may be started on behalf of code that called us from `caller`. */
bool may_start_threads(const void *caller);

/* Until this, none may. It takes the loader's lock. */
void allow_own_threads(void);

#endif
