/* Where the threads' own stacks lie, so that a check may read them without asking the kernel.
 * Locks: none needed. Safe in a signal handler. */
#ifndef MARKUS_RUNTIME_THREAD_STACKS_H
#define MARKUS_RUNTIME_THREAD_STACKS_H

#include "base/base.h"

/* Call on the first thread. */
void thread_stacks_start(void);

/* For any other, as it begins and ends. A size of 0 is unknown. */
void thread_stacks_add_mine(size_t bytes);
void thread_stacks_remove_mine(void);

/* The end of the stack that the caller runs on, or 0 if that is not a thread's own. */
uintptr_t thread_stack_own_end(void);

/* The end of the stack that holds the address, or 0. Of a third thread's stack, only the top MiB is
 * known, and among thousands of threads a few are forgotten. */
uintptr_t thread_stack_end(uintptr_t address);

#endif
