/* Resuming a call that one of our stops has cut short, with its original deadline. A signal of the
 * program's still ends it. The pattern is:
 *
 *     struct wait wait;
 *     wait_begins(&wait, timeout, function);
 *     do
 *         result = function(..., time left);
 *     while (wait_resumes(&wait, is_interrupted(result)));
 *
 * All of this is safe in a signal handler. */
#ifndef MARKUS_LIBC_WRAP_WAITS_H
#define MARKUS_LIBC_WRAP_WAITS_H

#include "base/sys.h"
#include "world/interruption.h"

struct wait {
    uint64_t deadline_ns;  /* on CLOCK_MONOTONIC, or FOREVER */
    uintptr_t frame;       /* the system call is made at most CALL_DEPTH_BYTES below this */
    uintptr_t outer_frame; /* of the wait that a signal handler has interrupted, if any */
    int errno_before;
    bool resumed;
    bool maskable; /* the call has a form that takes a signal mask */

    /* If set, the program's signals are blocked, and the call must be resumed in a form that takes
     * `mask`, so that they arrive only inside it. */
    bool holding;
    sigset_t mask;

    sigset_t scratch;
    struct timespec left;
};

/* `function` is the one about to be called if it has such a form, or else NULL. */
ALWAYS_INLINE void wait_begins(struct wait *wait, uint64_t timeout_ns, const void *function)
{
    bool timed = timeout_ns && timeout_ns != FOREVER;
    wait->deadline_ns = timed ? now_ns() + timeout_ns : timeout_ns;
    wait->errno_before = errno;
    wait->resumed = wait->holding = false;
    wait->maskable = function;
    wait->outer_frame = interruption.frame;
    interruption.stack = 0;
    interruption.frame = wait->frame = (uintptr_t)wait;
    interruption.function = (uintptr_t)function;
}

bool wait_resumes_slow(struct wait *wait, bool cut_short);

/* Whether to call again. If not, the signal mask is as the program had it. Preserves errno. */
ALWAYS_INLINE bool wait_resumes(struct wait *wait, bool cut_short)
{
    interruption.function = 0;
    interruption.frame = wait->outer_frame;
    if (likely(!cut_short && !wait->resumed && !wait->holding && !interruption.signals_held))
        return false;
    return wait_resumes_slow(wait, cut_short);
}

static inline bool is_interrupted(long result)
{
    return result < 0 && errno == EINTR;
}

/* That pattern, for a `call` that fails with EINTR. The call may mention `wait`. */
#define RESUMED(timeout_ns, function, call)                  \
    ({                                                       \
        struct wait wait;                                    \
        long result;                                         \
        wait_begins(&wait, timeout_ns, function);            \
        do                                                   \
            result = (call);                                 \
        while (wait_resumes(&wait, is_interrupted(result))); \
        (int)result;                                         \
    })

/* FOREVER for NULL, and for anything invalid, which the call itself will refuse. */
uint64_t timeout_from_timespec(const struct timespec *timeout);

static inline uint64_t timeout_from_ms(int timeout)
{
    return timeout < 0 ? FOREVER : (uint64_t)timeout * NS_PER_MS;
}

/* The timeout to pass: `original` at first, and then what is left of it. */
const struct timespec *wait_left(struct wait *wait, const struct timespec *original);
int wait_left_ms(const struct wait *wait, int original);

/* For just before a call that takes a mask. A stop that lands as a handler of the program's returns
 * looks as if it had ended the call itself, and resuming would lose the program's wake-up. So this
 * blocks signals, ours too, everywhere but inside the call and the handlers that it lets in. */
void wait_holds_signals(struct wait *wait);

/* The mask to pass to a cancellation point, which never blocks our signal: `own` if it is not NULL,
 * else the real one if signals are being held, else NULL. Holds signals unless it returns NULL. */
const sigset_t *wait_mask(struct wait *wait, const sigset_t *own);

/* A copy of `set` without our signal, for calls that would block or consume it. */
const sigset_t *without_our_signal(const sigset_t *set, sigset_t *scratch);

#endif
