/* The calls that set a signal's action, mask or stack. The program sees only what it has set
 * itself. */
#include "libc/wrap/signal_actions.h"

#include "base/sys.h"
#include "diagnose/fault_report.h"
#include "harden/checks.h"
#include "process/startup.h"
#include "world/gate.h"
#include "world/handlers.h"
#include "world/signal_stack.h"

#include <signal.h>
#include <unistd.h>

sighandler_t bsd_signal(int number, sighandler_t handler);
int __sigaction(int number, const struct sigaction *action, struct sigaction *old);

static void *to_install(int number, void *handler)
{
    return role == ROLE_EXCLUDED ? handler : handlers_wrap(number, handler);
}

/* A thread that has woken during a stop would find the signals of faults borrowed. */
static bool change_begins(int number)
{
    if (this_thread && this_thread->watch.left_alone)
        gate_await(this_thread, NULL);
    return fault_report_step_back(number);
}

EXPORT int sigaction(int number, const struct sigaction *restrict action,
                     struct sigaction *restrict old)
{
    struct sigaction wrapped, unwanted;
    old = old ? old : &unwanted;
    if (action) {
        wrapped = *action;
        wrapped.sa_handler = to_install(number, action->sa_handler);
        if (unlikely(checks.debug)) /* as for a thread's mask, below */
            sigdelset(&wrapped.sa_mask, SIGSEGV);
    }
    bool stepped_back = change_begins(number);
    int result = NEXT(sigaction)(number, action ? &wrapped : NULL, old);
    fault_report_step_in(stepped_back);
    if (result == 0)
        old->sa_handler = handlers_unwrap(old->sa_handler);
    return result;
}

EXPORT int __sigaction(int number, const struct sigaction *action, struct sigaction *old)
{
    return sigaction(number, action, old);
}

#define WRAP(name)                                                          \
    EXPORT sighandler_t name(int number, sighandler_t handler)              \
    {                                                                       \
        bool stepped_back = change_begins(number);                          \
        sighandler_t old = NEXT(name)(number, to_install(number, handler)); \
        fault_report_step_in(stepped_back);                                 \
        return handlers_unwrap(old);                                        \
    }

WRAP(signal)
WRAP(__sysv_signal) /* what `signal` means to a program that asks for strict ISO C or POSIX */
WRAP(sysv_signal)
WRAP(bsd_signal)
WRAP(ssignal)

/* It also changes the signal mask, which a step back would undo. */
#pragma GCC diagnostic ignored "-Wdeprecated-declarations"
EXPORT sighandler_t sigset(int number, sighandler_t handler)
{
    struct sigaction before = {0};
    if (sigaction(number, NULL, &before))
        return SIG_ERR;
    sighandler_t old = NEXT(sigset)(number, to_install(number, handler));
    fault_report_step_in(change_begins(number));
    return old == SIG_ERR || old == SIG_HOLD ? old : before.sa_handler;
}

long raw_sigaction(int number, const struct kernel_action *action, struct kernel_action *old,
                   size_t mask_bytes)
{
    /* The kernel reads the action before it refuses to change SIGKILL's. */
    struct kernel_action wrapped, unwanted;
    old = old ? old : &unwanted;
    if (action && mask_bytes == sizeof action->mask &&
        sys_signal_action(SIGKILL, action, NULL) != -EFAULT) {
        wrapped = *action;
        wrapped.handler = to_install(number, action->handler);
        action = &wrapped;
    }
    bool stepped_back = change_begins(number);
    long result = NEXT(syscall)(SYS_rt_sigaction, number, action, old, mask_bytes);
    fault_report_step_in(stepped_back);
    if (result == 0)
        old->handler = handlers_unwrap(old->handler);
    return result;
}

EXPORT int sigaltstack(const stack_t *restrict stack, stack_t *restrict old)
{
    if (role == ROLE_EXCLUDED)
        return NEXT(sigaltstack)(stack, old);
    long error = signal_stack_exchange(stack, old);
    if (error)
        errno = (int)-error;
    return error ? -1 : 0;
}

/* A fault kills a thread that has SIGSEGV blocked, with no report. So debug=1 keeps it open. */
#define WRAP_MASK(name)                                                             \
    EXPORT int name(int how, const sigset_t *restrict mask, sigset_t *restrict old) \
    {                                                                               \
        if (likely(!checks.debug) || !mask || how == SIG_UNBLOCK)                   \
            return NEXT(name)(how, mask, old);                                      \
        sigset_t spared = *mask;                                                    \
        sigdelset(&spared, SIGSEGV);                                                \
        return NEXT(name)(how, &spared, old);                                       \
    }

WRAP_MASK(sigprocmask)
WRAP_MASK(pthread_sigmask)
