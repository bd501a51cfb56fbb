/* Opening files while threads of the program run. They could see a number being taken, or close it,
 * so the work is done on a momentary thread with a table of descriptors of its own. */
#ifndef MARKUS_OS_UNSEEN_H
#define MARKUS_OS_UNSEEN_H

#include "base/base.h"

/* Whether such a thread is expected to serve. A seccomp filter may kill for it, and a debugger
 * would announce each one, or follow it as a child. */
bool unseen_is_possible(void);

/* Runs `body` on such a thread, which borrows the caller's thread-local storage and starts with no
 * descriptor, or on the caller if there can be none. Locks: LOCK_AUDIT, with signals blocked. */
void unseen_run(void (*body)(void *), void *argument);

#endif
