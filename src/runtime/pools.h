/* --protect=pools, after SEMalloc: each thread keeps a pool for every context and size class, and
 * an address never leaves its pool. Every allocation call reads the context, so a block that a
 * library allocates belongs to the compiled call that led to it. */
#ifndef MARKUS_RUNTIME_POOLS_H
#define MARKUS_RUNTIME_POOLS_H

#include "base/base.h"

void context_pools_start(void);

/* The routine that this thread was started with, to be set before it allocates. Its pools pass to a
 * later thread with the same one. */
INTERNAL THREAD_LOCAL const void *my_start_routine;

#endif
