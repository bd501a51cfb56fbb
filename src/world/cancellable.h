/* Since 2.41, glibc makes every call that can be cancelled through one function, and cancels a
 * thread only while it is in there. So a call that we finish must go through it too. All but the
 * first of these are safe in a signal handler. */
#ifndef MARKUS_WORLD_CANCELLABLE_H
#define MARKUS_WORLD_CANCELLABLE_H

#include "base/arch.h"

/* Locks: the loader's. */
void cancellable_init(void);

/* Returns that function if it made the interrupted call, or NULL. May fill in the call's number. */
void *cancellable_recognise(const ucontext_t *context, struct system_call *call);

/* Makes a call through what that returned. Returns the result, or -errno. */
long cancellable_make(void *function, const struct system_call *call);

#endif
