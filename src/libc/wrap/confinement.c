#include "libc/wrap/confinement.h"

#include "base/stats.h"
#include "base/sys.h"
#include "os/next.h"
#include "os/own_thread.h"
#include "os/sandbox.h"
#include "process/exclusion.h"
#include "world/parking.h"
#include "world/written.h"

#include <linux/seccomp.h>
#include <linux/userfaultfd.h>
#include <sched.h>
#include <stdarg.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <unistd.h>

int capset(void *header, const void *data);

bool prctl_confines(const long *arguments)
{
    /* Without a program, the call only asks whether filters exist, as Firefox's parent does. */
    if (arguments[0] == PR_SET_SECCOMP && (arguments[1] == SECCOMP_MODE_STRICT || arguments[2]))
        sandbox_note_filter(arguments[1] == SECCOMP_MODE_FILTER ? (uintptr_t)arguments[2] : 0);
    return arguments[0] == PR_SET_SECCOMP;
}

static bool others_follow(const long *arguments)
{
    EXCLUDE(EXCLUDE_STEPS);
    if (!exclusion.kind || !own_threads_running())
        return true;
    uint64_t mask = sys_signal_mask(SIG_BLOCK, DEFERRABLE_SIGNALS), began = stats_wait_begins();
    bool followed = sandbox_allows_extras() && parking_prepare() && own_threads_follow(arguments);
    stats_wait_ends(began);
    sys_signal_mask(SIG_SETMASK, mask);
    return followed;
}

/* Ending the auditor would disarm every page, which takes far longer than a stop. */
long after_prctl(const long *arguments, long result)
{
    long option = arguments[0];
    if (result == 0 &&
        (option == PR_SET_KEEPCAPS || option == PR_SET_SECUREBITS || option == PR_CAPBSET_DROP ||
         option == PR_SET_NO_NEW_PRIVS ||
         (option == PR_CAP_AMBIENT && arguments[1] != PR_CAP_AMBIENT_IS_SET)) &&
        !others_follow(arguments)) {
        EXCLUDE(EXCLUDE_THREADS);
    }
    return result;
}

bool ioctl_confines(unsigned long request)
{
    if ((uint32_t)request != (uint32_t)UFFDIO_REGISTER)
        return false;
    written_note_userfaultfd();
    return true;
}

#define ALONE(name, parameters, arguments) \
    EXPORT int name parameters             \
    {                                      \
        EXCLUDE(EXCLUDE_THREADS);          \
        return NEXT(name) arguments;       \
    }

ALONE(unshare, (int flags), (flags))
ALONE(setns, (int fd, int kind), (fd, kind))
ALONE(capset, (void *header, const void *data), (header, data))
ALONE(chroot, (const char *path), (path)) /* the tracker needs /proc, which the new root may lack */

EXPORT int prctl(int option, ...)
{
    long a[PRCTL_ARGUMENTS] = {option};
    va_list rest;
    va_start(rest, option);
    for (size_t i = 1; i < COUNT(a); i++)
        a[i] = va_arg(rest, long);
    va_end(rest);
    EXCLUDE(prctl_confines(a) ? EXCLUDE_THREADS : EXCLUDE_NOTHING);
    return (int)after_prctl(a, NEXT(prctl)(option, a[1], a[2], a[3], a[4]));
}

EXPORT int ioctl(int fd, unsigned long request, ...)
{
    va_list rest;
    va_start(rest, request);
    void *argument = va_arg(rest, void *);
    va_end(rest);
    if (likely(!ioctl_confines(request)))
        return NEXT(ioctl)(fd, request, argument);
    EXCLUDE(EXCLUDE_THREADS);
    return NEXT(ioctl)(fd, request, argument);
}
