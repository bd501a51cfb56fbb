/* Stepping aside: a program's thread runs an audit on a stack of ours, with its signals held back.
 * Its own stack may be tiny, and the addresses that an audit handles must not be left on it. */
#ifndef MARKUS_OS_ASIDE_H
#define MARKUS_OS_ASIDE_H

#include "base/base.h"

/* Maps the stack ahead of need. */
bool aside_prepare(void);

/* Returns false if there is no stack. On one of our own threads it simply calls `body`.
 * Locks: LOCK_AUDIT. */
bool aside_run(void (*body)(void *), void *argument);

/* While it waits for a lock, such a thread lets the program's signals in now and then. It must not
 * during a stop, when a handler could move a pointer behind the scan. */
void aside_hold_signals(bool held);

/* An address in the stack that the thread has left, or 0. */
uintptr_t aside_origin(void);

#endif
