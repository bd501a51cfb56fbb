/* The program's signal handlers run behind stubs of ours, which pass the gate first.
 *
 * A stub stands for one function for good, whatever the signal. So there is nothing to lock, and a
 * stub that a program has got hold of behaves as that function does. Safe in a signal handler. */
#ifndef MARKUS_WORLD_HANDLERS_H
#define MARKUS_WORLD_HANDLERS_H

#include "base/arch.h"

/* What to install for `handler`, which may also be SIG_DFL and the like. */
void *handlers_wrap(int number, void *handler);

/* What the program knows an installed handler as. One without a stub ends our trust in the gate. */
void *handlers_unwrap(void *installed);

/* Asks the kernel whether a handler has been installed behind our back, and distrusts the gate if
 * so. */
void handlers_verify(void);

/* For when a thread has been started, which is when glibc installs its own for SIGNAL_SETXID. */
void handlers_note_glibcs(void);

/* Gives `claim` the first look at each SIGNAL_SETXID. It returns false to pass one on. Locks:
 * LOCK_AUDIT. */
bool handlers_share_setxid(bool (*claim)(const siginfo_t *, ucontext_t *));

#endif
