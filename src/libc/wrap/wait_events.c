/* Waiting for descriptors, signals and time. */
#include "libc/wrap/waits.h"

#include "os/next.h"

#include <poll.h>
#include <sys/epoll.h>
#include <sys/select.h>
#include <sys/signalfd.h>
#include <sys/time.h>
#include <threads.h>
#include <unistd.h>

_Noreturn void __chk_fail(void);
int __xpg_sigpause(int number);

EXPORT int poll(struct pollfd *fds, nfds_t count, int timeout)
{
    return RESUMED(timeout_from_ms(timeout), NEXT(poll),
                   wait.holding
                       ? NEXT(ppoll)(fds, count, wait_left(&wait, NULL), wait_mask(&wait, NULL))
                       : NEXT(poll)(fds, count, wait_left_ms(&wait, timeout)));
}

EXPORT int ppoll(struct pollfd *fds, nfds_t count, const struct timespec *timeout,
                 const sigset_t *mask)
{
    return RESUMED(timeout_from_timespec(timeout), NEXT(ppoll),
                   NEXT(ppoll)(fds, count, wait_left(&wait, timeout), wait_mask(&wait, mask)));
}

EXPORT int __poll_chk(struct pollfd *fds, nfds_t count, int timeout, size_t room)
{
    if (room / sizeof *fds < count)
        __chk_fail();
    return poll(fds, count, timeout);
}

EXPORT int __ppoll_chk(struct pollfd *fds, nfds_t count, const struct timespec *timeout,
                       const sigset_t *mask, size_t room)
{
    if (room / sizeof *fds < count)
        __chk_fail();
    return ppoll(fds, count, timeout, mask);
}

/* An interrupted select leaves the sets alone, and the time that is left in `timeout`. */
EXPORT int select(int count, fd_set *restrict reading, fd_set *restrict writing,
                  fd_set *restrict failing, struct timeval *restrict timeout)
{
    struct timespec whole = {0};
    if (timeout && timeout->tv_sec >= 0 && timeout->tv_sec < INT32_MAX &&
        (uint64_t)timeout->tv_usec < INT32_MAX)
        whole = timespec_from_ns((uint64_t)timeout->tv_sec * NS_PER_S +
                                 (uint64_t)timeout->tv_usec * NS_PER_US);
    bool timed = timeout && timeout->tv_sec < INT32_MAX;
    struct wait wait;
    wait_begins(&wait, timeout_from_timespec(timed ? &whole : NULL), NEXT(select));
    for (;;) {
        int result = wait.holding ? NEXT(pselect)(count, reading, writing, failing,
                                                  wait_left(&wait, NULL), wait_mask(&wait, NULL))
                                  : NEXT(select)(count, reading, writing, failing, timeout);
        bool again = wait_resumes(&wait, is_interrupted(result));
        const struct timespec *left = wait_left(&wait, NULL);
        if (timeout && left)
            TIMESPEC_TO_TIMEVAL(timeout, left);
        if (!again)
            return result;
    }
}

EXPORT int pselect(int count, fd_set *restrict reading, fd_set *restrict writing,
                   fd_set *restrict failing, const struct timespec *restrict timeout,
                   const sigset_t *restrict mask)
{
    return RESUMED(timeout_from_timespec(timeout), NEXT(pselect),
                   NEXT(pselect)(count, reading, writing, failing, wait_left(&wait, timeout),
                                 wait_mask(&wait, mask)));
}

EXPORT int epoll_wait(int fd, struct epoll_event *events, int most, int timeout)
{
    return RESUMED(timeout_from_ms(timeout), NEXT(epoll_wait),
                   wait.holding ? NEXT(epoll_pwait)(fd, events, most, wait_left_ms(&wait, timeout),
                                                    wait_mask(&wait, NULL))
                                : NEXT(epoll_wait)(fd, events, most, wait_left_ms(&wait, timeout)));
}

EXPORT int epoll_pwait(int fd, struct epoll_event *events, int most, int timeout,
                       const sigset_t *mask)
{
    return RESUMED(
        timeout_from_ms(timeout), NEXT(epoll_pwait),
        NEXT(epoll_pwait)(fd, events, most, wait_left_ms(&wait, timeout), wait_mask(&wait, mask)));
}

EXPORT int epoll_pwait2(int fd, struct epoll_event *events, int most,
                        const struct timespec *timeout, const sigset_t *mask)
{
    return RESUMED(
        timeout_from_timespec(timeout), NEXT(epoll_pwait2),
        NEXT(epoll_pwait2)(fd, events, most, wait_left(&wait, timeout), wait_mask(&wait, mask)));
}

EXPORT int pause(void)
{
    return RESUMED(FOREVER, NEXT(pause),
                   wait.holding ? NEXT(sigsuspend)(wait_mask(&wait, NULL)) : NEXT(pause)());
}

EXPORT int sigsuspend(const sigset_t *mask)
{
    return RESUMED(FOREVER, NEXT(sigsuspend), NEXT(sigsuspend)(wait_mask(&wait, mask)));
}

/* The name behind X/Open's sigpause. */
EXPORT int __xpg_sigpause(int number)
{
    sigset_t mask;
    pthread_sigmask(SIG_BLOCK, NULL, &mask);
    return sigdelset(&mask, number) ? -1 : sigsuspend(&mask);
}

EXPORT int sigtimedwait(const sigset_t *restrict set, siginfo_t *restrict info,
                        const struct timespec *restrict timeout)
{
    return RESUMED(timeout_from_timespec(timeout), NULL,
                   NEXT(sigtimedwait)(without_our_signal(set, &wait.scratch), info,
                                      wait_left(&wait, timeout)));
}

EXPORT int sigwaitinfo(const sigset_t *restrict set, siginfo_t *restrict info)
{
    return RESUMED(FOREVER, NULL, NEXT(sigwaitinfo)(without_our_signal(set, &wait.scratch), info));
}

EXPORT int sigwait(const sigset_t *restrict set, int *restrict number)
{
    sigset_t scratch;
    return NEXT(sigwait)(without_our_signal(set, &scratch), number);
}

EXPORT int signalfd(int fd, const sigset_t *set, int flags)
{
    sigset_t scratch;
    return NEXT(signalfd)(fd, without_our_signal(set, &scratch), flags);
}

/* Returns an error number, as clock_nanosleep does. */
static int sleep_on(clockid_t clock, int flags, const struct timespec *request,
                    struct timespec *left)
{
    /* Only a relative sleep on these clocks is the same as a poll of nothing. */
    bool relative = !(flags & TIMER_ABSTIME);
    bool like_poll = relative && (clock == CLOCK_REALTIME || clock == CLOCK_MONOTONIC);
    struct timespec rest;
    struct wait wait;
    wait_begins(&wait, like_poll ? timeout_from_timespec(request) : FOREVER,
                like_poll ? NEXT(clock_nanosleep) : NULL);
    int error;
    do {
        const struct timespec *timeout =
            wait_left(&wait, wait.resumed && relative ? &rest : request);
        if (wait.holding)
            error = NEXT(ppoll)(NULL, 0, timeout, wait_mask(&wait, NULL)) < 0 ? errno : 0;
        else
            error = NEXT(clock_nanosleep)(clock, flags, timeout, &rest);
    } while (wait_resumes(&wait, error == EINTR));
    if (error == EINTR && left && relative)
        *left = *wait_left(&wait, &rest);
    errno = wait.errno_before;
    return error;
}

static int as_result(int error)
{
    if (error)
        errno = error;
    return error ? -1 : 0;
}

EXPORT int clock_nanosleep(clockid_t clock, int flags, const struct timespec *request,
                           struct timespec *left)
{
    return sleep_on(clock, flags, request, left);
}

EXPORT int nanosleep(const struct timespec *request, struct timespec *left)
{
    return as_result(sleep_on(CLOCK_REALTIME, 0, request, left));
}

EXPORT int usleep(useconds_t microseconds)
{
    struct timespec request = timespec_from_ns(microseconds * NS_PER_US);
    return as_result(sleep_on(CLOCK_REALTIME, 0, &request, NULL));
}

EXPORT unsigned sleep(unsigned seconds)
{
    struct timespec time = {seconds, 0};
    return as_result(sleep_on(CLOCK_REALTIME, 0, &time, &time)) ? (unsigned)time.tv_sec : 0;
}

EXPORT int thrd_sleep(const struct timespec *request, struct timespec *left)
{
    int error = sleep_on(CLOCK_REALTIME, 0, request, left);
    if (!error)
        return 0;
    return error == EINTR ? -1 : -2;
}
