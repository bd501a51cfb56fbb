/* syscall() reaches the kernel without the other wrappers, so it gets the same care here. */
#include "base/sys.h"
#include "diagnose/launches.h"
#include "libc/wrap/confinement.h"
#include "libc/wrap/fork.h"
#include "libc/wrap/mappings.h"
#include "libc/wrap/signal_actions.h"
#include "libc/wrap/waits.h"
#include "os/next.h"
#include "os/sandbox.h"
#include "process/exclusion.h"
#include "process/startup.h"

#include <fcntl.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <stdarg.h>
#include <sys/mman.h>
#include <unistd.h>

enum { ARGUMENTS = 6 };

/* Not every processor has this. */
#ifndef SYS_fork
#define SYS_fork (-2)
#endif

ALWAYS_INLINE long pass_on(long number, const long *a)
{
    return NEXT(syscall)(number, a[0], a[1], a[2], a[3], a[4], a[5]);
}

static long make_alone(long number, const long *a)
{
    EXCLUDE(EXCLUDE_THREADS);
    return pass_on(number, a);
}

static long make_exec(int directory, const long *a, int flags, long number)
{
    __attribute__((cleanup(launch_failed))) struct launch launch =
        LAUNCH(LAUNCH_IN_PLACE, directory, (const char *)a[0], (char **)a[2]);
    EXCLUDE(EXCLUDE_STEPS);
    return number == SYS_execve
               ? NEXT(syscall)(number, a[0], a[1], launch.environment)
               : NEXT(syscall)(number, directory, a[0], a[1], launch.environment, flags);
}

static long make_copy(long number, const long *a, bool shares_memory)
{
    bool prepared = !shares_memory && raw_fork_begins();
    long child = pass_on(number, a);
    raw_fork_ends(prepared, child);
    return child;
}

static long change_mappings(long number, long *a)
{
    void *address = (void *)a[0];
    size_t size = (size_t)a[1];
    int protection = number == SYS_munmap ? PROT_NONE : (int)a[2];
    if (number == SYS_munmap || number == SYS_mprotect || number == SYS_pkey_mprotect)
        return WITH_PROTECTION(address, size, protection, pass_on(number, a));
    if (number == SYS_mremap)
        return (long)watched_mremap(address, size, (size_t)a[2], (int)a[3], (void *)a[4]);
    if (number == SYS_mmap)
        a[0] = (long)before_mmap(address, size, (int)a[3]);
    else if (number == SYS_madvise)
        before_madvise(address, size, (int)a[2]);

    long result = pass_on(number, a);
    if (number == SYS_mmap)
        after_mmap((void *)result, size, protection, (int)a[3]);
    return result;
}

static long change_signal_mask(const long *a)
{
    long result = pass_on(SYS_rt_sigprocmask, a);
    if (result == 0 && a[1] && a[0] != SIG_UNBLOCK && role != ROLE_EXCLUDED)
        sys_signal_mask(SIG_UNBLOCK, SIGNAL_BIT(SIGNAL_SETXID));
    return result;
}

static NOINLINE long dispatch(long number, long *a)
{
    switch (number) {
    case SYS_mmap:
    case SYS_munmap:
    case SYS_mremap:
    case SYS_mprotect:
    case SYS_pkey_mprotect:
    case SYS_madvise:
        return change_mappings(number, a);
    case SYS_mlockall:
        return mlockall((int)a[0]);
    case SYS_munlockall:
        return munlockall();
    case SYS_fork:
        return make_copy(number, a, false);
    case SYS_clone:
        return make_copy(number, a, (a[0] & CLONE_VM) || a[1]);
    case SYS_clone3: /* the flags come first in its structure */
        return make_copy(number, a, !a[0] || !a[1] || (*(uint64_t *)a[0] & CLONE_VM));
    case SYS_seccomp:
        if (a[0] == SECCOMP_SET_MODE_STRICT || (a[0] == SECCOMP_SET_MODE_FILTER && a[2]))
            sandbox_note_filter(a[0] == SECCOMP_SET_MODE_FILTER ? (uintptr_t)a[2] : 0);
        return make_alone(number, a);
    case SYS_prctl:
        return prctl_confines(a) ? make_alone(number, a) : after_prctl(a, pass_on(number, a));
    case SYS_ioctl:
        return ioctl_confines((unsigned long)a[1]) ? make_alone(number, a) : pass_on(number, a);
    case SYS_unshare:
    case SYS_setns:
    case SYS_capset:
    case SYS_chroot:
    case SYS_pivot_root:
    case SYS_landlock_restrict_self:
    case SYS_setuid:
    case SYS_setgid:
    case SYS_setreuid:
    case SYS_setregid:
    case SYS_setresuid:
    case SYS_setresgid:
    case SYS_setgroups:
        return make_alone(number, a);
    case SYS_execve:
        return make_exec(AT_FDCWD, a, 0, number);
    case SYS_execveat:
        return make_exec((int)a[0], a + 1, (int)a[4], number);
    case SYS_rt_sigprocmask:
        return change_signal_mask(a);
    case SYS_rt_sigaction:
        return raw_sigaction((int)a[0], (void *)a[1], (void *)a[2], (size_t)a[3]);
    case SYS_sigaltstack:
        return sigaltstack((void *)a[0], (void *)a[1]);
    case SYS_exit:
        thread_leaves();
        return pass_on(number, a);
    default:
        return wait_by_number(number, a);
    }
}

EXPORT long syscall(long number, ...)
{
    long arguments[ARGUMENTS];
    va_list rest;
    va_start(rest, number);
    for (size_t i = 0; i < ARGUMENTS; i++)
        arguments[i] = va_arg(rest, long);
    va_end(rest);
    return dispatch(number, arguments);
}
