/* System calls, made directly. They return -errno, leave errno alone, are not cancellation points
 * and pass through no wrapper, ours or the program's. docs/manual/system-calls.md lists every one.
 */
#ifndef MARKUS_BASE_SYS_H
#define MARKUS_BASE_SYS_H

#include "base/arch.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/types.h>
#include <time.h>

#ifdef __clang_analyzer__ /* which cannot see that the kernel fills buffers */
long opaque_syscall(long, long, long, long, long, long, long);
#define arch_syscall opaque_syscall
#endif

#define sys(name, ...) sys_padded(SYS_##name, __VA_ARGS__, 0, 0, 0, 0, 0, 0)
#define sys_padded(number, a, b, c, d, e, f, ...) \
    arch_syscall(number, (long)(a), (long)(b), (long)(c), (long)(d), (long)(e), (long)(f))

/* A count that no wait reaches. */
#define FOREVER UINT64_MAX

static inline pid_t sys_getpid(void)
{
    return (pid_t)sys(getpid, 0);
}

static inline pid_t sys_gettid(void)
{
    return (pid_t)sys(gettid, 0);
}

static inline bool sys_thread_is_gone(pid_t process, pid_t thread)
{
    return sys(tgkill, process, thread, 0) == -ESRCH;
}

/* The clock that counts a thread's processor time. */
static inline clockid_t sys_thread_clock(pid_t thread)
{
    enum { OF_THREAD = 4, AS_SCHEDULED = 2, KIND_BITS = 3 };
    return (clockid_t)(~(unsigned)thread << KIND_BITS | OF_THREAD | AS_SCHEDULED);
}

static inline long sys_status_of(int fd, struct stat *status)
{
    return sys(newfstatat, fd, "", status, AT_EMPTY_PATH);
}

static inline struct timespec timespec_from_ns(uint64_t ns)
{
    return (struct timespec){(time_t)(ns / NS_PER_S), (long)(ns % NS_PER_S)};
}

/* Until clock_gettime is known to be glibc's, the kernel is asked. Test tools fake the other. */
INTERNAL _Atomic bool clock_is_glibcs;
uint64_t clock_ns(clockid_t clock);

static inline uint64_t now_ns(void)
{
    return clock_ns(CLOCK_MONOTONIC);
}

/* Sleeps while *word == expected. May return early. */
void futex_wait(_Atomic uint32_t *word, uint32_t expected, uint64_t timeout_ns);
void futex_wake(_Atomic uint32_t *word, int how_many);
void sys_nap(uint64_t ns);

/* Signal sets are the kernel's: one word. */
#define SIGNAL_BIT(number) ((uint64_t)1 << ((number)-1))
enum { SIGNAL_CANCEL = 32, SIGNAL_SETXID = 33 }; /* glibc's own */

/* What may be blocked for a while. setuid and stops wait for the one, and a sandbox that traps a
 * call kills a thread that has blocked the other. */
#define ALL_BUT_SIGSYS (~SIGNAL_BIT(SIGSYS))
#define DEFERRABLE_SIGNALS (ALL_BUT_SIGSYS & ~SIGNAL_BIT(SIGNAL_SETXID))

/* Returns the mask that was in force. */
uint64_t sys_signal_mask(int how, uint64_t signals);
long sys_signal_action(int number, const struct kernel_action *action, struct kernel_action *old);

/* These three retry after EINTR. */
int sys_open(const char *path, int flags);
long sys_read(int fd, void *buffer, size_t size);
long sys_write_all(int fd, const void *buffer, size_t size);

/* Reads the start of a file as a string. Returns its length or -errno. */
long sys_read_file(const char *path, char *text, size_t size);
long sys_read_and_close(int fd, char *text, size_t size); /* `fd` may be -errno */

/* Private zeros wherever the kernel likes, or NULL. Audits read them like any mapping. */
void *sys_map_anywhere(size_t size);

/* Visits the threads that /proc lists, until `visit` returns false. Returns whether it came to the
 * end. Takes a descriptor meanwhile, and 8 KiB of stack. */
bool sys_each_thread(bool (*visit)(pid_t id, void *context), void *context);

/* Never fails: without getrandom it mixes the clock with the kernel's gift at exec. */
uint64_t sys_random(void);

#endif
