/* Keeps the program's other threads still while a report is made, so that they do not go on from a
 * state that is known to be bad. Locks: only the thread that is reporting may call these. */
#ifndef MARKUS_DIAGNOSE_HALT_H
#define MARKUS_DIAGNOSE_HALT_H

#include "base/base.h"

/* Returns false, with nothing to undo, if the caller holds a lock of ours or waits too long for
 * one. Otherwise it has LOCK_STEP and LOCK_REGISTRY, and world/stop.h shows the threads. */
bool halt_begin(void);
void halt_end(void);

#endif
