/* Hiding our signal from a thread that it finds in a system call, which is then one that was not
 * gated. The handler finishes that call itself, behind the gate, so one signal serves for the whole
 * wait. */
#ifndef MARKUS_WORLD_INTERRUPTION_H
#define MARKUS_WORLD_INTERRUPTION_H

#include "world/threads.h"

enum disturbance {
    DISTURBS_NOTHING, /* it is ours, or over in a moment */
    DISTURBS_WAIT,    /* it has no timeout, and the kernel makes it again unasked */
    DISTURBS_SLEEP,   /* it can be finished exactly as it would have been */
    DISTURBS_CALL     /* a timeout may be stretched, or a device or file server may notice */
};

/* What a signal would do to a thread that is blocked in `call`, which is NULL if unknown. */
enum disturbance interruption_foresee(const struct system_call *call, enum channel channel);

/* For the handler, when the stop is over. Clears THREAD_PARKED. Returns whether the thread was
 * found waiting for something other than us. */
bool interruption_mend(struct thread *thread, ucontext_t *context);

#endif
