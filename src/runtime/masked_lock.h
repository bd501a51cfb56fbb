/* The lock on the tables of stacks and globals. Any compiled function may need it, even in a signal
 * handler or a forked child, so its holder has signals blocked, and waits for nothing. */
#ifndef MARKUS_RUNTIME_MASKED_LOCK_H
#define MARKUS_RUNTIME_MASKED_LOCK_H

#include "base/base.h"

/* Returns the signal mask to hand back. */
uint64_t masked_lock_acquire(void);
void masked_lock_release(uint64_t signal_mask);

/* Zeroed memory for those tables. It does not depend on the heap, which `exclude` may have left
 * unstarted. A compiled function cannot fail, so a lack of memory is fatal. */
void *table_memory(size_t size);

#endif
