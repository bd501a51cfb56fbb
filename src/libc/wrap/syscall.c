/* syscall() reaches the kernel without the other wrappers, so it gets the same care here. */
#include "libc/wrap/confinement.h"
#include "libc/wrap/fork.h"
#include "libc/wrap/mappings.h"
#include "libc/wrap/wait_transfers.h"
#include "libc/wrap/waits.h"
#include "os/next.h"
#include "os/sandbox.h"
#include "process/exclusion.h"
#include "process/startup.h"

#include <linux/futex.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <stdarg.h>
#include <sys/mman.h>
#include <unistd.h>

enum { ARGUMENTS = 6, NONE = -1 };

/* Not every processor has these. */
#ifndef SYS_fork
#define SYS_fork (-2)
#define SYS_poll (-3)
#define SYS_epoll_wait (-4)
#endif

ALWAYS_INLINE long pass_on(long number, const long *a)
{
    return NEXT(syscall)(number, a[0], a[1], a[2], a[3], a[4], a[5]);
}

/* Which argument of a wait is a relative timeout that the kernel does not count down. It does for a
 * sleep that is told to put the time left in the place of the request. */
struct timeout_place {
    int timespec, milliseconds;
};

static struct timeout_place find_timeout(long number, const long *a)
{
    switch (number) {
    case SYS_futex:
        return (struct timeout_place){(a[1] & FUTEX_CMD_MASK) == FUTEX_WAIT ? 3 : NONE, NONE};
    case SYS_nanosleep:
        return (struct timeout_place){a[0] == a[1] ? NONE : 0, NONE};
    case SYS_clock_nanosleep:
        return (struct timeout_place){(a[1] & TIMER_ABSTIME) || a[2] == a[3] ? NONE : 2, NONE};
    case SYS_rt_sigtimedwait:
        return (struct timeout_place){2, NONE};
    case SYS_semtimedop:
    case SYS_epoll_pwait2:
        return (struct timeout_place){3, NONE};
    case SYS_io_getevents:
    case SYS_io_pgetevents:
        return (struct timeout_place){4, NONE};
    case SYS_poll:
        return (struct timeout_place){NONE, 2};
    case SYS_epoll_wait:
    case SYS_epoll_pwait:
        return (struct timeout_place){NONE, 3};
    default:
        return (struct timeout_place){NONE, NONE};
    }
}

static bool takes_mask(long number, const long *a)
{
    switch (number) {
    case SYS_rt_sigsuspend:
        return true;
    case SYS_ppoll:
        return a[3];
    case SYS_epoll_pwait:
    case SYS_epoll_pwait2:
        return a[4];
    case SYS_pselect6:
    case SYS_io_pgetevents:
        return a[5];
    default:
        return false;
    }
}

/* The timeout is read only after an interruption, when the kernel has shown it to be readable. */
static long make_resumable(long number, long *a)
{
    struct timeout_place place = find_timeout(number, a);
    bool timed = (place.timespec != NONE && a[place.timespec]) ||
                 (place.milliseconds != NONE && (int)a[place.milliseconds] > 0);
    uint64_t began_ns = timed ? now_ns() : 0, timeout_ns = 0;
    struct wait wait;
    wait_begins(&wait, FOREVER, NULL);
    for (;;) {
        if (takes_mask(number, a))
            wait_holds_signals(&wait);
        long result = pass_on(number, a);
        if (!wait_resumes(&wait, is_interrupted(result) && number != SYS_close))
            return result;
        if (!timed)
            continue;
        if (!timeout_ns)
            timeout_ns = place.timespec == NONE ? timeout_from_ms((int)a[place.milliseconds])
                                                : timeout_from_timespec((void *)a[place.timespec]);
        wait.deadline_ns = timeout_ns == FOREVER ? FOREVER : began_ns + timeout_ns;
        if (place.timespec == NONE)
            a[place.milliseconds] = wait_left_ms(&wait, (int)a[place.milliseconds]);
        else
            a[place.timespec] = (long)wait_left(&wait, (void *)a[place.timespec]);
    }
}

static long make_alone(long number, const long *a)
{
    EXCLUDE(number == SYS_execve || number == SYS_execveat ? EXCLUDE_STEPS : EXCLUDE_THREADS);
    return pass_on(number, a);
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
    case SYS_fork:
        return make_copy(number, a, false);
    case SYS_clone:
        return make_copy(number, a, (a[0] & CLONE_VM) || a[1]);
    case SYS_clone3: /* the flags come first in its structure */
        return make_copy(number, a, !a[0] || !a[1] || (*(uint64_t *)a[0] & CLONE_VM));
    case SYS_seccomp:
        if (a[0] == SECCOMP_SET_MODE_STRICT || (a[0] == SECCOMP_SET_MODE_FILTER && a[2]))
            sandbox_note_filter();
        return make_alone(number, a);
    case SYS_prctl:
        return prctl_confines(a[0], a[1], a[2]) ? make_alone(number, a) : pass_on(number, a);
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
    case SYS_execve:
    case SYS_execveat:
        return make_alone(number, a);
    case SYS_rt_sigprocmask:
        return change_signal_mask(a);
    case SYS_exit:
        thread_leaves();
        return pass_on(number, a);
    default:
        return transfer_event_of(number) ? transfer_by_number(number, a)
                                         : make_resumable(number, a);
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
