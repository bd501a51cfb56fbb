/* A function may be listed here if all that it does is to wait or to transfer bytes. It goes on
 * running during a stop, so it must not move a pointer, allocate or call the program back. That
 * rules out pthread_join. What is not listed is left alone all the same: see world/blocked.h. */
#include "libc/wrap/waits.h"

#include "base/sys.h"
#include "world/gate.h"

#include <linux/futex.h>
#include <string.h>
#include <sys/signalfd.h>
#include <unistd.h>

/* clang-format off */
#define WAITS(X) \
    /* Time and signals */ \
    X(nanosleep) X(clock_nanosleep) X(usleep) X(sleep) X(thrd_sleep) X(pause) X(sigsuspend) \
    X(__xpg_sigpause) \
    /* Descriptors */ \
    X(poll) X(ppoll) X(__poll_chk) X(__ppoll_chk) X(select) X(pselect) X(epoll_wait) \
    X(epoll_pwait) X(epoll_pwait2) X(connect) X(eventfd_read) X(tcdrain) \
    /* Other threads and processes */ \
    X(pthread_cond_clockwait) X(cnd_wait) \
    X(cnd_timedwait) X(pthread_barrier_wait) X(sem_wait) X(sem_timedwait) X(sem_clockwait) \
    X(waitpid) X(waitid) X(wait3) X(wait4) X(semop) X(semtimedop) X(msgrcv) X(msgsnd) \
    X(mq_receive) X(mq_timedreceive) X(mq_send) X(mq_timedsend) X(aio_suspend) X(aio_suspend64) \
    X(gai_suspend) \
    /* Transfers */ \
    X(read) X(__read_chk) X(readv) X(pread) X(pread64) X(__pread_chk) X(__pread64_chk) X(preadv) \
    X(preadv64) X(preadv2) X(preadv64v2) X(recv) X(__recv_chk) X(recvfrom) X(__recvfrom_chk) \
    X(getrandom) X(write) X(writev) X(pwrite) X(pwrite64) X(pwritev) X(pwritev64) X(pwritev2) \
    X(pwritev64v2) X(send) X(sendto) X(sendmsg) X(sendmmsg) X(sendfile) X(sendfile64) X(splice) \
    X(copy_file_range) \
    /* Disks */ \
    X(fsync) X(fdatasync) X(syncfs) X(sync_file_range) X(msync) X(fallocate) X(fallocate64) \
    X(posix_fallocate) X(posix_fallocate64)

#define OPENING_WAITS(X) X(accept) X(accept4) X(recvmsg) X(recvmmsg)

#define NUMBERED_WAITS(X) \
    X(nanosleep) X(clock_nanosleep) X(rt_sigsuspend) X(rt_sigtimedwait) X(ppoll) X(pselect6) \
    X(epoll_pwait) X(epoll_pwait2) X(connect) X(wait4) X(waitid) X(semop) X(semtimedop) X(msgrcv) \
    X(msgsnd) X(mq_timedsend) X(mq_timedreceive) X(io_getevents) X(io_pgetevents) X(read) X(readv) \
    X(pread64) X(preadv) X(preadv2) X(recvfrom) X(getrandom) X(write) X(writev) X(pwrite64) \
    X(pwritev) X(pwritev2) X(sendto) X(sendmsg) X(sendmmsg) X(sendfile) X(splice) X(tee) \
    X(copy_file_range) X(fsync) X(fdatasync) X(fallocate) X(flock)

#ifdef SYS_poll /* not every processor has these */
#define OLDER_NUMBERED_WAITS(X) X(poll) X(select) X(pause) X(epoll_wait)
#else
#define OLDER_NUMBERED_WAITS(X)
#endif
/* clang-format on */

#define PLAIN(name) GATED_STUB(ARCH_EXPORTED, name, name, GATED_PLAIN);
#define OPENING(name) GATED_STUB(ARCH_EXPORTED, name, name, GATED_OPENING);
WAITS(PLAIN)
OPENING_WAITS(OPENING)

#ifdef __x86_64__
/* glibc has two kinds of condition variable here, and a caller's version says which it means. The
 * wait of the older allocates, so it cannot be gated. */
#define CONDITION_WAIT(name)                                                                    \
    GATED_IN_VERSION(ARCH_EXPORTED, name, name, "GLIBC_2.3.2", GATED_PLAIN);                    \
    __asm__(".symver " #name ", " #name "@@GLIBC_2.3.2, remove");                               \
    EXPORT __attribute__((weak)) int older_##name(void *condition, void *mutex, void *deadline) \
    {                                                                                           \
        static NEXT_IN_VERSION(older, name, "GLIBC_2.2.5");                                     \
        return ((__typeof__(&older_##name))next_address(&older))(condition, mutex, deadline);   \
    }                                                                                           \
    __asm__(".symver older_" #name ", " #name "@GLIBC_2.2.5, remove");
#else
#define CONDITION_WAIT PLAIN
#endif
CONDITION_WAIT(pthread_cond_wait)
CONDITION_WAIT(pthread_cond_timedwait)

#define HIDDEN(stub, function, kind)     \
    INTERNAL __typeof__(function)(stub); \
    GATED_STUB(ARCH_HIDDEN, stub, function, kind)
HIDDEN(gated_syscall, syscall, GATED_PLAIN);
HIDDEN(gated_opening_syscall, syscall, GATED_OPENING);
HIDDEN(gated_sigtimedwait, sigtimedwait, GATED_PLAIN);
HIDDEN(gated_sigwait, sigwait, GATED_PLAIN);

static bool futex_may_block(long operation)
{
    operation &= FUTEX_CMD_MASK;
    return operation == FUTEX_WAIT || operation == FUTEX_WAIT_BITSET ||
           operation == FUTEX_LOCK_PI || operation == FUTEX_WAIT_REQUEUE_PI;
}

static bool is_among(long number, const short *numbers, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (numbers[i] == number)
            return true;
    return false;
}

long wait_by_number(long number, const long *a)
{
#define NUMBER(name) SYS_##name,
    static const short plain[] = {NUMBERED_WAITS(NUMBER) OLDER_NUMBERED_WAITS(NUMBER)};
    static const short opening[] = {OPENING_WAITS(NUMBER) SYS_io_uring_enter};
    __typeof__(syscall) *call = NEXT(syscall);
    if (number == SYS_futex)
        call = futex_may_block((int)a[1]) ? gated_syscall : call;
    else if (is_among(number, plain, COUNT(plain)))
        call = gated_syscall;
    else if (is_among(number, opening, COUNT(opening)))
        call = gated_opening_syscall;
    return call(number, a[0], a[1], a[2], a[3], a[4], a[5]);
}

/* A set that was filled by hand would take our signal. sigfillset leaves it out. */
static const sigset_t *without_our_signal(const sigset_t *set, sigset_t *scratch)
{
    uint64_t word; /* the kernel's signal set is the first word of glibc's */
    if (!set || !(memcpy(&word, set, sizeof word), word & SIGNAL_BIT(SIGNAL_SETXID)))
        return set;
    word &= ~SIGNAL_BIT(SIGNAL_SETXID);
    memset(scratch, 0, sizeof *scratch);
    return memcpy(scratch, &word, sizeof word);
}

EXPORT int sigtimedwait(const sigset_t *restrict set, siginfo_t *restrict info,
                        const struct timespec *restrict timeout)
{
    sigset_t scratch;
    return gated_sigtimedwait(without_our_signal(set, &scratch), info, timeout);
}

EXPORT int sigwaitinfo(const sigset_t *restrict set, siginfo_t *restrict info)
{
    sigset_t scratch;
    return gated_sigtimedwait(without_our_signal(set, &scratch), info, NULL);
}

EXPORT int sigwait(const sigset_t *restrict set, int *restrict number)
{
    sigset_t scratch;
    return gated_sigwait(without_our_signal(set, &scratch), number);
}

EXPORT int signalfd(int fd, const sigset_t *set, int flags)
{
    sigset_t scratch;
    return NEXT(signalfd)(fd, without_our_signal(set, &scratch), flags);
}
