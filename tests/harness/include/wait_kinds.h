/* Every way of waiting that a handled signal cuts short. Each function waits `ms` for something
 * that never happens, and returns 0 after a timeout and otherwise an errno value. */
#ifndef WAIT_KINDS_H
#define WAIT_KINDS_H

#include "case.h"
#include <aio.h>
#include <limits.h>
#include <linux/futex.h>
#include <poll.h>
#include <sys/epoll.h>
#include <sys/msg.h>
#include <sys/select.h>
#include <sys/sem.h>
#include <sys/socket.h>
#include <sys/uio.h>
#include <sys/un.h>
#include <termios.h>
#include <threads.h>

int __poll_chk(struct pollfd *fds, nfds_t count, int timeout, size_t size);
int __ppoll_chk(struct pollfd *fds, nfds_t count, const struct timespec *timeout,
                const sigset_t *mask, size_t size);
int __xpg_sigpause(int number);
ssize_t __read_chk(int fd, void *buffer, size_t count, size_t size);
ssize_t __recv_chk(int fd, void *buffer, size_t count, size_t size, int flags);

enum { LONG_LIST = 500 };

/* What the waits work on. The System V objects outlive a process, so the case removes them. */
static sigset_t no_signals;
static int semaphore_set = -1, message_queue = -1;
static char byte;
static struct iovec one_byte = {&byte, 1};

#define SPAN(ms) (&(struct timespec){(ms) / 1000, (ms) % 1000 * 1000000})
#define TIMEVAL(ms) (&(struct timeval){(ms) / 1000, (ms) % 1000 * 1000})
#define MESSAGE (&(struct msghdr){.msg_iov = &one_byte, .msg_iovlen = 1})
#define EVENT (&(struct epoll_event){0})
#define DOWN (&(struct sembuf){.sem_op = -1})

static inline struct timespec *from_now(clockid_t clock, long ms)
{
    static __thread struct timespec deadline;
    clock_gettime(clock, &deadline);
    long ns = deadline.tv_nsec + ms % 1000 * 1000000;
    deadline = (struct timespec){deadline.tv_sec + ms / 1000 + ns / 1000000000, ns % 1000000000};
    return &deadline;
}

static inline sem_t *empty_semaphore(void)
{
    static __thread sem_t semaphore;
    must(sem_init(&semaphore, 0, 0) == 0);
    return &semaphore;
}

static inline int with_timeouts(int socket, long ms)
{
    must(setsockopt(socket, SOL_SOCKET, SO_RCVTIMEO, TIMEVAL(ms), sizeof(struct timeval)) == 0);
    must(setsockopt(socket, SOL_SOCKET, SO_SNDTIMEO, TIMEVAL(ms), sizeof(struct timeval)) == 0);
    return socket;
}

/* A socket with nothing to read and no room to write. */
static inline int stuck_socket(long ms)
{
    static const char filler[4096];
    int ends[2];
    must(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0);
    while (send(ends[0], filler, sizeof filler, MSG_DONTWAIT) > 0)
        continue;
    return with_timeouts(ends[0], ms);
}

static inline int lonely_listener(long ms)
{
    int listener = socket(AF_UNIX, SOCK_STREAM, 0);
    /* With no name, the kernel chooses one. */
    must(bind(listener, &(struct sockaddr){.sa_family = AF_UNIX}, sizeof(sa_family_t)) == 0);
    must(listen(listener, 0) == 0);
    return with_timeouts(listener, ms);
}

static inline int connect_to_full_backlog(long ms)
{
    struct sockaddr_un address;
    socklen_t size = sizeof address;
    must(getsockname(lonely_listener(ms), &address, &size) == 0);
    while (connect(socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0), &address, size) == 0)
        continue;
    return connect(with_timeouts(socket(AF_UNIX, SOCK_STREAM, 0), ms), &address, size);
}

static inline int empty_pipe(void)
{
    int ends[2];
    must(pipe(ends) == 0);
    return ends[0];
}

static inline int suspend_on_pipe(long ms, int count)
{
    struct aiocb *request = calloc(1, sizeof *request);
    *request = (struct aiocb){.aio_fildes = empty_pipe(), .aio_buf = &byte, .aio_nbytes = 1};
    request->aio_sigevent.sigev_notify = SIGEV_NONE;
    must(aio_read(request) == 0);
    return aio_suspend((const struct aiocb *[LONG_LIST]){request}, count, SPAN(ms));
}

static inline long sleep_in_place(struct timespec *time)
{
    return syscall(SYS_nanosleep, time, time);
}

/* A terminal whose reads return nothing after `ms`. */
static inline int silent_terminal(long ms)
{
    int master = posix_openpt(O_RDWR | O_NOCTTY);
    need(master >= 0 && unlockpt(master) == 0);
    int terminal = open(ptsname(master), O_RDWR | O_NOCTTY);
    struct termios settings;
    need(tcgetattr(terminal, &settings) == 0);
    cfmakeraw(&settings);
    settings.c_cc[VMIN] = 0;
    settings.c_cc[VTIME] = ms / 100 < UCHAR_MAX ? ms / 100 : UCHAR_MAX;
    must(tcsetattr(terminal, TCSANOW, &settings) == 0);
    return terminal;
}

/* For calls that return the error, or the time that is left, instead of -1. */
static inline int failing_with(int error)
{
    errno = error;
    return error ? -1 : 0;
}

/* X(name, call), by what else is true of them. All of LIBRARY_WAITS are cancellation points. */
#define LIBRARY_WAITS(X)                                                                        \
    X(poll, poll(NULL, 0, ms))                                                                  \
    X(ppoll, ppoll(NULL, 0, SPAN(ms), &no_signals))                                             \
    X(poll_chk, __poll_chk(NULL, 0, ms, 0))                                                     \
    X(ppoll_chk, __ppoll_chk(NULL, 0, SPAN(ms), NULL, 0))                                       \
    X(select, select(0, NULL, NULL, NULL, TIMEVAL(ms)))                                         \
    X(pselect, pselect(0, NULL, NULL, NULL, SPAN(ms), &no_signals))                             \
    X(epoll_wait, epoll_wait(epoll_create1(0), EVENT, 1, ms))                                   \
    X(epoll_pwait, epoll_pwait(epoll_create1(0), EVENT, 1, ms, &no_signals))                    \
    X(nanosleep, nanosleep(SPAN(ms), NULL))                                                     \
    X(clock_nanosleep, failing_with(clock_nanosleep(CLOCK_MONOTONIC, 0, SPAN(ms), NULL)))       \
    X(clock_nanosleep_until, failing_with(clock_nanosleep(CLOCK_REALTIME, TIMER_ABSTIME,        \
                                                          from_now(CLOCK_REALTIME, ms), NULL))) \
    X(usleep, usleep(ms * 1000))                                                                \
    X(sleep, failing_with(sleep((ms + 999) / 1000) ? EINTR : 0))                                \
    X(thrd_sleep, failing_with(thrd_sleep(SPAN(ms), NULL) ? EINTR : 0))                         \
    X(sem_timedwait, sem_timedwait(empty_semaphore(), from_now(CLOCK_REALTIME, ms)))            \
    X(sem_clockwait,                                                                            \
      sem_clockwait(empty_semaphore(), CLOCK_MONOTONIC, from_now(CLOCK_MONOTONIC, ms)))         \
    X(sigtimedwait, sigtimedwait(&no_signals, NULL, SPAN(ms)))                                  \
    X(aio_suspend, suspend_on_pipe(ms, 1))                                                      \
    X(aio_suspend_on_many, suspend_on_pipe(ms, LONG_LIST))

#define SOCKET_WAITS(X)                                                                 \
    X(read, read(stuck_socket(ms), &byte, 1))                                           \
    X(read_chk, __read_chk(stuck_socket(ms), &byte, 1, 1))                              \
    X(readv, readv(stuck_socket(ms), &one_byte, 1))                                     \
    X(recv, recv(stuck_socket(ms), &byte, 1, 0))                                        \
    X(recv_chk, __recv_chk(stuck_socket(ms), &byte, 1, 1, 0))                           \
    X(recvfrom, recvfrom(stuck_socket(ms), &byte, 1, 0, NULL, NULL))                    \
    X(recvmsg, recvmsg(stuck_socket(ms), MESSAGE, 0))                                   \
    X(recvmmsg, recvmmsg(stuck_socket(ms), &(struct mmsghdr){*MESSAGE, 0}, 1, 0, NULL)) \
    X(write, write(stuck_socket(ms), &byte, 1))                                         \
    X(writev, writev(stuck_socket(ms), &one_byte, 1))                                   \
    X(send, send(stuck_socket(ms), &byte, 1, 0))                                        \
    X(sendmsg, sendmsg(stuck_socket(ms), MESSAGE, 0))                                   \
    X(sendmmsg, sendmmsg(stuck_socket(ms), &(struct mmsghdr){*MESSAGE, 0}, 1, 0))       \
    X(raw_read, syscall(SYS_read, stuck_socket(ms), &byte, 1))                          \
    X(raw_sendmsg, syscall(SYS_sendmsg, stuck_socket(ms), MESSAGE, 0))                  \
    X(accept, accept(lonely_listener(ms), NULL, NULL))                                  \
    X(accept4, accept4(lonely_listener(ms), NULL, NULL, 0))                             \
    X(connect, connect_to_full_backlog(ms))                                             \
    X(fgetc, fgetc(fdopen(stuck_socket(ms), "r")))

#define RAW_WAITS(X)                                                                      \
    X(raw_futex, syscall(SYS_futex, &(int){0}, FUTEX_WAIT_PRIVATE, 0, SPAN(ms)))          \
    X(raw_futex_until, syscall(SYS_futex, &(int){0}, FUTEX_WAIT_BITSET_PRIVATE, 0,        \
                               from_now(CLOCK_MONOTONIC, ms), NULL, ~0))                  \
    X(raw_nanosleep, syscall(SYS_nanosleep, SPAN(ms), NULL))                              \
    X(raw_nanosleep_in_place, sleep_in_place(SPAN(ms)))                                   \
    X(raw_ppoll, syscall(SYS_ppoll, NULL, 0, SPAN(ms), NULL, 0))                          \
    X(raw_epoll_pwait, syscall(SYS_epoll_pwait, epoll_create1(0), EVENT, 1, ms, NULL, 8)) \
    X(semtimedop, semtimedop(semaphore_set, DOWN, 1, SPAN(ms)))

#define ENDLESS_WAITS(X)                           \
    X(pause, pause())                              \
    X(sigsuspend, sigsuspend(&no_signals))         \
    X(sigpause, __xpg_sigpause(SIGUSR1))           \
    X(sigwaitinfo, sigwaitinfo(&no_signals, NULL)) \
    X(endless_poll, poll(NULL, 0, -1))             \
    X(semop, semop(semaphore_set, DOWN, 1))        \
    X(msgrcv, msgrcv(message_queue, (long[2]){0}, 1, 0, 0))

/* The kernel makes these again by itself after a stop. */
#define RESTARTED_WAITS(X)                                    \
    X(sem_wait, sem_wait(empty_semaphore()))                  \
    X(pipe_read, read(empty_pipe(), &byte, 1))                \
    X(pipe_fgetc, fgetc(fdopen(empty_pipe(), "r")))           \
    X(endless_accept, accept(lonely_listener(0), NULL, NULL)) \
    X(endless_send, send(stuck_socket(0), &byte, 1, 0))

#define TERMINAL_WAITS(X)                                 \
    X(terminal_read, read(silent_terminal(ms), &byte, 1)) \
    X(terminal_readv, readv(silent_terminal(ms), &one_byte, 1))

/* These let signals in for just as long as they wait. */
#define UNMASKING_WAITS(X)                                                             \
    X(unmasking_sigsuspend, sigsuspend(&no_signals))                                   \
    X(unmasking_sigpause, __xpg_sigpause(SIGUSR1))                                     \
    X(unmasking_ppoll, ppoll(NULL, 0, NULL, &no_signals))                              \
    X(unmasking_pselect, pselect(0, NULL, NULL, NULL, NULL, &no_signals))              \
    X(unmasking_epoll_pwait, epoll_pwait(epoll_create1(0), EVENT, 1, -1, &no_signals)) \
    X(unmasking_raw_sigsuspend, syscall(SYS_rt_sigsuspend, &no_signals, 8))            \
    X(unmasking_raw_ppoll, syscall(SYS_ppoll, NULL, 0, NULL, &no_signals, 8))

#define DEFINE_WAIT(name, call)                                                  \
    static __attribute__((unused)) int wait_in_##name(long ms)                   \
    {                                                                            \
        (void)ms;                                                                \
        return (call) >= 0 || errno == ETIMEDOUT || errno == EAGAIN ? 0 : errno; \
    }

LIBRARY_WAITS(DEFINE_WAIT)
SOCKET_WAITS(DEFINE_WAIT)
RAW_WAITS(DEFINE_WAIT)
ENDLESS_WAITS(DEFINE_WAIT)
UNMASKING_WAITS(DEFINE_WAIT)
RESTARTED_WAITS(DEFINE_WAIT)
TERMINAL_WAITS(DEFINE_WAIT)

/* A thread that makes one of them. A list of these ends with one that has no name. */
struct waiter {
    const char *name;
    int (*wait)(long ms);
    long ms;
    pthread_t thread;
    atomic_int id, ended;
    int error;
    double took;
    long wakeups;
};

#define WAITER(label, call) {.name = #label, .wait = wait_in_##label},
#define EACH(waiter, list) for (struct waiter *waiter = list; waiter->name; waiter++)

static inline void mark_ended(void *waiter)
{
    ((struct waiter *)waiter)->ended = true;
}

static inline void *wait_once(void *arg)
{
    struct waiter *waiter = arg;
    double began = seconds(CLOCK_MONOTONIC);
    pthread_cleanup_push(mark_ended, waiter);
    waiter->id = gettid();
    waiter->error = waiter->wait(waiter->ms);
    waiter->took = seconds(CLOCK_MONOTONIC) - began;
    pthread_cleanup_pop(true);
    return NULL;
}

#endif
