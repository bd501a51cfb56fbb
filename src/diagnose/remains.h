/* What the small blocks that the debugging heap freed last had in them, so that a program can go on
 * after it has used one. Locks: LOCK_STEP. */
#ifndef MARKUS_DIAGNOSE_REMAINS_H
#define MARKUS_DIAGNOSE_REMAINS_H

#include "base/base.h"

/* Both touch whole words. The second does nothing if the block was freed too long ago. */
void remains_keep(uintptr_t block, size_t size);
void remains_restore(uintptr_t block);

#endif
