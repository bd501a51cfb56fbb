/* Takes spans back from threads that have stopped allocating, without their help.
 *
 * A thread announces what it wants before it looks whether its cache is shut, and says when it is
 * refilling. So once the cache is shut, and the thread has passed a memory barrier, it can go
 * on to take only from the bin that it announced or the one that it last refilled. Anything more
 * waits for LOCK_CACHES. The barrier is membarrier's or, where that is forbidden, the stop of a
 * later audit. tests/internals/spin/reclaim.pml is a model of this. */
#ifndef MARKUS_HEAP_RECLAIM_H
#define MARKUS_HEAP_RECLAIM_H

#include "base/base.h"

/* Visits the other threads: all of them, or those that have refilled nothing since the last call.
 * Returns the bytes that it gave the kernel. Locks: LOCK_AUDIT. */
size_t reclaim_caches(bool all);

#endif
