#include "libc/wrap/confinement.h"

#include "os/next.h"
#include "os/sandbox.h"
#include "process/exclusion.h"
#include "world/written.h"

#include <linux/seccomp.h>
#include <linux/userfaultfd.h>
#include <sched.h>
#include <stdarg.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <unistd.h>

int capset(void *header, const void *data);

bool prctl_confines(long option, long argument, long program)
{
    /* Without a program, the call only asks whether filters exist, as Firefox's parent does. */
    if (option == PR_SET_SECCOMP && (argument == SECCOMP_MODE_STRICT || program))
        sandbox_note_filter();
    return option == PR_SET_SECCOMP || option == PR_SET_KEEPCAPS || option == PR_SET_SECUREBITS ||
           option == PR_CAPBSET_DROP || option == PR_SET_NO_NEW_PRIVS ||
           (option == PR_CAP_AMBIENT && argument != PR_CAP_AMBIENT_IS_SET);
}

bool ioctl_confines(unsigned long request)
{
    if ((uint32_t)request != (uint32_t)UFFDIO_REGISTER)
        return false;
    written_note_userfaultfd();
    return true;
}

EXPORT int unshare(int flags)
{
    EXCLUDE(EXCLUDE_THREADS);
    return NEXT(unshare)(flags);
}

EXPORT int setns(int fd, int kind)
{
    EXCLUDE(EXCLUDE_THREADS);
    return NEXT(setns)(fd, kind);
}

EXPORT int capset(void *header, const void *data)
{
    EXCLUDE(EXCLUDE_THREADS);
    return NEXT(capset)(header, data);
}

/* The tracker needs /proc, which the new root may lack. */
EXPORT int chroot(const char *path)
{
    EXCLUDE(EXCLUDE_THREADS);
    return NEXT(chroot)(path);
}

EXPORT int prctl(int option, ...)
{
    long arguments[4];
    va_list rest;
    va_start(rest, option);
    for (size_t i = 0; i < COUNT(arguments); i++)
        arguments[i] = va_arg(rest, long);
    va_end(rest);
    EXCLUDE(prctl_confines(option, arguments[0], arguments[1]) ? EXCLUDE_THREADS : EXCLUDE_NOTHING);
    return NEXT(prctl)(option, arguments[0], arguments[1], arguments[2], arguments[3]);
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
