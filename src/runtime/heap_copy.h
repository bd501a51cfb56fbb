/* With tags, the spans are shared memory, which fork would not copy. These calls go innermost
 * around every fork, and do nothing without tags. */
#ifndef MARKUS_RUNTIME_HEAP_COPY_H
#define MARKUS_RUNTIME_HEAP_COPY_H

#include "base/base.h"

/* `may_stop` is whether audit_before_fork has succeeded. */
void heap_copy_before_fork(bool may_stop);
void heap_copy_after_fork_in_parent(void);
void heap_copy_after_fork_in_child(void);

/* The top of a stack on which a child can make that last call. */
void *heap_copy_first_stack(void);

#endif
