/* Reading and writing. The kernel restarts these by itself, with two exceptions: on a socket with a
 * timeout they fail with EINTR, and a transfer that has begun returns what it has done so far. */
#include "libc/wrap/wait_transfers.h"

#include "libc/wrap/waits.h"
#include "os/next.h"

#include <poll.h>
#include <sys/random.h>
#include <sys/sendfile.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <unistd.h>

_Noreturn void __chk_fail(void);

/* The coarse clock is cheap enough for every call, and at most this far behind. */
#define COARSE_LAG_NS (10 * NS_PER_MS)

struct transfer {
    struct wait wait;
    int fd;
    short event; /* POLLIN or POLLOUT */
    uint64_t began_ns;
    size_t done;
};

ALWAYS_INLINE void transfer_begins(struct transfer *transfer, int fd, short event)
{
    transfer->fd = fd;
    transfer->event = event;
    transfer->began_ns = clock_ns(CLOCK_MONOTONIC_COARSE);
    transfer->done = 0;
    wait_begins(&transfer->wait, FOREVER, NULL);
}

/* Calling again would start a socket's timeout afresh, so wait out the rest of it here.
 * Returns false, with errno set, if the call is to fail. */
static COLD bool await_readiness(struct transfer *transfer)
{
    uint64_t timeout_ns = sys_socket_timeout_ns(transfer->fd, transfer->event == POLLIN);
    if (!timeout_ns)
        return true;
    uint64_t deadline = transfer->began_ns + COARSE_LAG_NS + timeout_ns;
    int left_ms = (int)min_size(excess(deadline, now_ns()) / NS_PER_MS, INT32_MAX);
    int ready =
        left_ms ? poll(&(struct pollfd){transfer->fd, transfer->event, 0}, 1, left_ms + 1) : 0;
    if (ready == 0)
        errno = EAGAIN;
    interruption.stack = 0;
    return ready > 0;
}

static COLD bool transfer_resumes_slow(struct transfer *transfer, ssize_t *result, size_t whole)
{
    bool partial = *result > 0 && transfer->done + (size_t)*result < whole;
    transfer->done += *result > 0 ? (size_t)*result : 0;
    if (partial) /* progress starts a socket's timeout afresh */
        transfer->began_ns = now_ns();
    if (wait_resumes(&transfer->wait, partial || is_interrupted(*result)) &&
        (partial || await_readiness(transfer)))
        return true;
    if (transfer->done) {
        *result = (ssize_t)transfer->done;
        errno = transfer->wait.errno_before;
    }
    return false;
}

/* Makes `call` until it has moved `whole` bytes or messages, or ends for a reason other than a
 * stop. With `whole` 0, any success is the end. The call may mention `done`, the amount moved
 * before it, and `whole` may mention `moved`, the amount after it. `whole` is worked out only after
 * a stop, so it may be costly. */
#define TRANSFER(fd, event, whole, call)                                              \
    ({                                                                                \
        struct transfer transfer;                                                     \
        ssize_t result;                                                               \
        transfer_begins(&transfer, fd, event);                                        \
        for (;;) {                                                                    \
            size_t done = transfer.done;                                              \
            result = (call);                                                          \
            size_t moved = done + (size_t)result;                                     \
            (void)moved;                                                              \
            if (likely(!interruption.stack && !done) ||                               \
                !transfer_resumes_slow(&transfer, &result, result > 0 ? (whole) : 0)) \
                break;                                                                \
        }                                                                             \
        interruption.frame = transfer.wait.outer_frame;                               \
        result;                                                                       \
    })

static size_t total_of(const struct iovec *parts, size_t count)
{
    size_t total = 0;
    for (size_t i = 0; i < count; i++)
        total += parts[i].iov_len;
    return total;
}

/* What a gathered transfer was given beside its parts. */
struct gathering {
    int fd, flags;
    struct msghdr *received;
    size_t control_room;
};

/* Carries on a gathered transfer after `done` bytes, part by part. Returns the further bytes. */
static COLD ssize_t finish_parts(struct gathering how, const struct iovec *parts, size_t count,
                                 size_t done,
                                 ssize_t (*move)(const struct gathering *, char *, size_t))
{
    size_t further = 0;
    for (const struct iovec *part = parts; part < parts + count; part++) {
        size_t skipped = min_size(done, part->iov_len), size = part->iov_len - skipped;
        ssize_t moved = size ? move(&how, (char *)part->iov_base + skipped, size) : 0;
        done -= skipped;
        further += moved > 0 ? (size_t)moved : 0;
        if (moved != (ssize_t)size)
            break;
    }
    interruption.stack = 0;
    return (ssize_t)further;
}

static ssize_t read_part(const struct gathering *how, char *buffer, size_t size)
{
    return read(how->fd, buffer, size);
}

static ssize_t write_part(const struct gathering *how, char *buffer, size_t size)
{
    return write(how->fd, buffer, size);
}

static ssize_t send_part(const struct gathering *how, char *buffer, size_t size)
{
    return send(how->fd, buffer, size, how->flags);
}

/* Even MSG_WAITALL goes no further than data that comes with descriptors. */
static bool brought_descriptors(struct msghdr *message)
{
    for (struct cmsghdr *each = CMSG_FIRSTHDR(message); each; each = CMSG_NXTHDR(message, each)) {
        if (each->cmsg_level == SOL_SOCKET && each->cmsg_type == SCM_RIGHTS)
            return true;
    }
    return false;
}

static ssize_t receive_more(const struct gathering *how, struct iovec part)
{
    if (brought_descriptors(how->received))
        return 0;
    struct msghdr more = {.msg_iov = &part,
                          .msg_iovlen = 1,
                          .msg_control = how->received->msg_control,
                          .msg_controllen = how->control_room};
    ssize_t got = NEXT(recvmsg)(how->fd, &more, how->flags);
    if (got > 0) {
        how->received->msg_controllen = more.msg_controllen;
        how->received->msg_flags |= more.msg_flags;
    }
    return got;
}

static ssize_t receive_part(const struct gathering *how, char *buffer, size_t size)
{
    return TRANSFER(how->fd, POLLIN, size,
                    receive_more(how, (struct iovec){buffer + done, size - done}));
}

/* Of the reads, only MSG_WAITALL on a stream, and the memory devices, promise to fill
 * the buffer. */
static COLD size_t promised_by_socket(int fd, int flags, size_t size)
{
    int type = 0;
    if ((flags & MSG_WAITALL) && !(flags & MSG_PEEK))
        sys(getsockopt, fd, SOL_SOCKET, SO_TYPE, &type, &(socklen_t){sizeof type});
    return type == SOCK_STREAM ? size : 0;
}

static COLD size_t promised_by_file(int fd, size_t size)
{
    enum { MEMORY_DEVICES = 1, MINOR_BITS = 8 };
    struct stat status = {0};
    sys(newfstatat, fd, "", &status, AT_EMPTY_PATH);
    return S_ISCHR(status.st_mode) && status.st_rdev >> MINOR_BITS == MEMORY_DEVICES ? size : 0;
}

/* Many kernels leave the error of an interrupted batch on the socket, for the next call to fail
 * with, so this takes it away. The kernel counts `timeout` down. */
static COLD size_t promised_by_batch(int fd, int flags, const struct timespec *timeout,
                                     size_t received, size_t count)
{
    enum { KERNEL_RESTART_ERROR = 512 };
    if (!interruption.stack || received == count || (flags & (MSG_WAITFORONE | MSG_DONTWAIT)) ||
        !timeout_from_timespec(timeout))
        return 0;
    int error = 0;
    sys(getsockopt, fd, SOL_SOCKET, SO_ERROR, &error, &(socklen_t){sizeof error});
    return !error || error == EINTR || error == KERNEL_RESTART_ERROR ? count : 0;
}

/* A stream may take only the start of a message, and nothing can be sent after that one. */
static COLD size_t promised_after(const struct mmsghdr *last, size_t count)
{
    return last->msg_len == total_of(last->msg_hdr.msg_iov, last->msg_hdr.msg_iovlen) ? count : 0;
}

EXPORT ssize_t read(int fd, void *buffer, size_t size)
{
    return TRANSFER(fd, POLLIN, promised_by_file(fd, size),
                    NEXT(read)(fd, (char *)buffer + done, size - done));
}

EXPORT ssize_t readv(int fd, const struct iovec *parts, int count)
{
    return TRANSFER(
        fd, POLLIN, promised_by_file(fd, total_of(parts, (size_t)count)),
        done ? finish_parts((struct gathering){.fd = fd}, parts, (size_t)count, done, read_part)
             : NEXT(readv)(fd, parts, count));
}

EXPORT ssize_t getrandom(void *buffer, size_t size, unsigned flags)
{
    return TRANSFER(-1, POLLIN, size, NEXT(getrandom)((char *)buffer + done, size - done, flags));
}

EXPORT ssize_t recv(int fd, void *buffer, size_t size, int flags)
{
    return TRANSFER(fd, POLLIN, promised_by_socket(fd, flags, size),
                    NEXT(recv)(fd, (char *)buffer + done, size - done, flags));
}

EXPORT ssize_t recvfrom(int fd, void *restrict buffer, size_t size, int flags, __SOCKADDR_ARG from,
                        socklen_t *restrict from_size)
{
    return TRANSFER(fd, POLLIN, promised_by_socket(fd, flags, size),
                    NEXT(recvfrom)(fd, (char *)buffer + done, size - done, flags, from, from_size));
}

EXPORT ssize_t recvmsg(int fd, struct msghdr *message, int flags)
{
    /* Only MSG_WAITALL is carried on. Otherwise it is for the kernel to refuse a bad header. */
    struct gathering how = {fd, flags, message, flags & MSG_WAITALL ? message->msg_controllen : 0};
    return TRANSFER(
        fd, POLLIN, promised_by_socket(fd, flags, total_of(message->msg_iov, message->msg_iovlen)),
        done ? finish_parts(how, message->msg_iov, message->msg_iovlen, done, receive_part)
             : NEXT(recvmsg)(fd, message, flags));
}

EXPORT int recvmmsg(int fd, struct mmsghdr *messages, unsigned count, int flags,
                    struct timespec *timeout)
{
    return (int)TRANSFER(
        fd, POLLIN, promised_by_batch(fd, flags, timeout, moved, count),
        NEXT(recvmmsg)(fd, messages + done, count - (unsigned)done, flags, timeout));
}

EXPORT int accept(int fd, __SOCKADDR_ARG peer, socklen_t *restrict peer_size)
{
    return (int)TRANSFER(fd, POLLIN, 0, NEXT(accept)(fd, peer, peer_size));
}

EXPORT int accept4(int fd, __SOCKADDR_ARG peer, socklen_t *restrict peer_size, int flags)
{
    return (int)TRANSFER(fd, POLLIN, 0, NEXT(accept4)(fd, peer, peer_size, flags));
}

/* A second call takes up the connection that the first began. A timeout has its own error here. */
EXPORT int connect(int fd, __CONST_SOCKADDR_ARG peer, socklen_t peer_size)
{
    int outcome = (int)TRANSFER(fd, POLLOUT, 0, NEXT(connect)(fd, peer, peer_size));
    if (outcome < 0 && errno == EAGAIN && peer.__sockaddr__->sa_family != AF_UNIX &&
        NEXT(poll)(&(struct pollfd){fd, POLLOUT, 0}, 1, 0) == 0)
        errno = EINPROGRESS;
    return outcome;
}

EXPORT ssize_t write(int fd, const void *buffer, size_t size)
{
    return TRANSFER(fd, POLLOUT, size, NEXT(write)(fd, (const char *)buffer + done, size - done));
}

EXPORT ssize_t writev(int fd, const struct iovec *parts, int count)
{
    return TRANSFER(
        fd, POLLOUT, total_of(parts, (size_t)count),
        done ? finish_parts((struct gathering){.fd = fd}, parts, (size_t)count, done, write_part)
             : NEXT(writev)(fd, parts, count));
}

EXPORT ssize_t send(int fd, const void *buffer, size_t size, int flags)
{
    return TRANSFER(fd, POLLOUT, size,
                    NEXT(send)(fd, (const char *)buffer + done, size - done, flags));
}

EXPORT ssize_t sendto(int fd, const void *buffer, size_t size, int flags, __CONST_SOCKADDR_ARG peer,
                      socklen_t peer_size)
{
    return TRANSFER(
        fd, POLLOUT, size,
        NEXT(sendto)(fd, (const char *)buffer + done, size - done, flags, peer, peer_size));
}

EXPORT ssize_t sendmsg(int fd, const struct msghdr *message, int flags)
{
    return TRANSFER(fd, POLLOUT, total_of(message->msg_iov, message->msg_iovlen),
                    done ? finish_parts((struct gathering){.fd = fd, .flags = flags},
                                        message->msg_iov, message->msg_iovlen, done, send_part)
                         : NEXT(sendmsg)(fd, message, flags));
}

EXPORT int sendmmsg(int fd, struct mmsghdr *messages, unsigned count, int flags)
{
    return (int)TRANSFER(fd, POLLOUT, promised_after(&messages[moved - 1], count),
                         NEXT(sendmmsg)(fd, messages + done, count - (unsigned)done, flags));
}

EXPORT ssize_t sendfile(int fd, int source, off_t *offset, size_t size)
{
    return TRANSFER(fd, POLLOUT, size, NEXT(sendfile)(fd, source, offset, size - done));
}

EXPORT ssize_t sendfile64(int, int, off_t *, size_t) __attribute__((alias("sendfile")));

/* On tmpfs, older kernels undo the whole allocation at any signal. A second attempt therefore keeps
 * stops out, or a large one might never finish. */
#define ALLOCATED(call) \
    RESUMED(FOREVER, NULL, (wait.resumed ? wait_holds_signals(&wait) : (void)0, call))

EXPORT int fallocate(int fd, int mode, off_t offset, off_t size)
{
    return ALLOCATED(NEXT(fallocate)(fd, mode, offset, size));
}

EXPORT int posix_fallocate(int fd, off_t offset, off_t size)
{
    int errno_before = errno;
    int error = ALLOCATED((errno = NEXT(posix_fallocate)(fd, offset, size)) ? -1 : 0) ? errno : 0;
    errno = errno_before;
    return error;
}

EXPORT int fallocate64(int, int, off_t, off_t) __attribute__((alias("fallocate")));
EXPORT int posix_fallocate64(int, off_t, off_t) __attribute__((alias("posix_fallocate")));

short transfer_event_of(long number)
{
    switch (number) {
    case SYS_read:
    case SYS_readv:
    case SYS_recvfrom:
    case SYS_recvmsg:
    case SYS_recvmmsg:
    case SYS_accept:
    case SYS_accept4:
        return POLLIN;
    case SYS_write:
    case SYS_writev:
    case SYS_sendto:
    case SYS_sendmsg:
    case SYS_sendmmsg:
    case SYS_sendfile:
        return POLLOUT;
    default:
        return 0;
    }
}

/* Only the calls whose second and third arguments are an array and its length are carried on. */
static COLD size_t promised_by_number(long number, const long *a, size_t moved)
{
    int fd = (int)a[0], flags = (int)a[3];
    switch (number) {
    case SYS_read:
        return promised_by_file(fd, (size_t)a[2]);
    case SYS_recvfrom:
        return promised_by_socket(fd, flags, (size_t)a[2]);
    case SYS_recvmmsg:
        return promised_by_batch(fd, flags, (void *)a[4], moved, (unsigned)a[2]);
    case SYS_sendmmsg:
        return promised_after((struct mmsghdr *)a[1] + moved - 1, (unsigned)a[2]);
    case SYS_write:
    case SYS_sendto:
        return (size_t)a[2];
    default:
        return 0;
    }
}

long transfer_by_number(long number, const long *a)
{
    long unit = number == SYS_recvmmsg || number == SYS_sendmmsg ? sizeof(struct mmsghdr) : 1;
    return TRANSFER(
        (int)a[0], transfer_event_of(number), promised_by_number(number, a, moved),
        NEXT(syscall)(number, a[0], a[1] + (long)done * unit, a[2] - (long)done, a[3], a[4], a[5]));
}

EXPORT ssize_t __read_chk(int fd, void *buffer, size_t size, size_t room)
{
    if (size > room)
        __chk_fail();
    return read(fd, buffer, size);
}

EXPORT ssize_t __recv_chk(int fd, void *buffer, size_t size, size_t room, int flags)
{
    if (size > room)
        __chk_fail();
    return recv(fd, buffer, size, flags);
}

EXPORT ssize_t __recvfrom_chk(int fd, void *restrict buffer, size_t size, size_t room, int flags,
                              __SOCKADDR_ARG from, socklen_t *restrict from_size)
{
    if (size > room)
        __chk_fail();
    return recvfrom(fd, buffer, size, flags, from, from_size);
}
