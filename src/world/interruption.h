/* A stop cuts short the system call that a thread is waiting in. The handler leaves word of that
 * here, and the wrapper of the call resumes it: see libc/wrap/waits.h. */
#ifndef MARKUS_WORLD_INTERRUPTION_H
#define MARKUS_WORLD_INTERRUPTION_H

#include "base/sys.h"

#include <ucontext.h>

/* A wrapped call's stack pointer is at most this far below its wrapper's frame. A handler of the
 * program's would be further, since a signal frame lies between. */
enum { CALL_DEPTH_BYTES = 1024 };

/* What a wait may hold back. glibc waits for its signal of cancellation to arrive, and the kernel
 * kills a thread that has blocked the signal of a fault or of a seccomp trap. */
#define HELD_SIGNALS \
    (~(SIGNAL_BIT(SIGNAL_CANCEL) | SIGNAL_BIT(SIGSEGV) | SIGNAL_BIT(SIGBUS) | SIGNAL_BIT(SIGSYS)))

struct interruption {
    /* From the wrapper. It names the function if it can resume that with a signal mask. */
    uintptr_t frame, function;

    /* From the handler: the stack pointer of a call that the stop alone ended. */
    uintptr_t stack;

    /* A signal of the program's that came between the stop and the resumed call would not end the
     * wait. So where it can, the handler leaves all of them blocked, and this is the real mask. */
    bool signals_held;
    uint64_t mask;
};

INTERNAL THREAD_LOCAL volatile struct interruption interruption;

/* Whether a wait may be resumed in another form, which takes a signal mask. */
bool interruption_may_hold(void);

/* For the handler, just before it returns. */
void interruption_note(ucontext_t *context);

#endif
