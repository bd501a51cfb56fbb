/* Room for the frame of our signal. It goes on a thread's alternate stack if there is one, as
 * runtimes with small stacks require. A thread is given one of ours, which the program is not
 * shown, if it runs on fibers, or if its own is shared or too small. Safe in a signal handler. */
#ifndef MARKUS_WORLD_SIGNAL_STACK_H
#define MARKUS_WORLD_SIGNAL_STACK_H

#include "base/base.h"

#include <signal.h>

/* The caller is about to run on a stack of unknown size. */
void signal_stack_provide(void);

/* Does that if the caller is not on the stack that it was started with. */
void signal_stack_provide_if_away(void);

/* sigaltstack as the program sees it. Returns 0 or -errno. */
long signal_stack_exchange(const stack_t *wanted, stack_t *old);

/* The calling thread is ending. */
void signal_stack_give_up(void);

#endif
