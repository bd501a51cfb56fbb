/* A fault kills a thread that has SIGSEGV blocked, with no report. So debug=1 keeps it open. */
#include "libc/wrap/signal_masks.h"

#include "harden/checks.h"
#include "os/next.h"

void signal_mask_spare_faults(sigset_t *mask)
{
    if (unlikely(checks.debug))
        sigdelset(mask, SIGSEGV);
}

#define WRAP(name)                                                                  \
    EXPORT int name(int how, const sigset_t *restrict mask, sigset_t *restrict old) \
    {                                                                               \
        if (likely(!checks.debug) || !mask || how == SIG_UNBLOCK)                   \
            return NEXT(name)(how, mask, old);                                      \
        sigset_t spared = *mask;                                                    \
        signal_mask_spare_faults(&spared);                                          \
        return NEXT(name)(how, &spared, old);                                       \
    }

WRAP(sigprocmask)
WRAP(pthread_sigmask)
