#include "base/sys.h"

#include <dirent.h>
#include <linux/futex.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/random.h>

_Atomic bool clock_is_glibcs;

uint64_t clock_ns(clockid_t clock)
{
    struct timespec now = {0};
    if (load_relaxed(&clock_is_glibcs))
        clock_gettime(clock, &now);
    else
        sys(clock_gettime, clock, &now);
    return (uint64_t)now.tv_sec * NS_PER_S + (uint64_t)now.tv_nsec;
}

void futex_wait(_Atomic uint32_t *word, uint32_t expected, uint64_t timeout_ns)
{
    struct timespec timeout = timespec_from_ns(timeout_ns);
    sys(futex, word, FUTEX_WAIT_PRIVATE, expected, timeout_ns == FOREVER ? NULL : &timeout);
}

void futex_wake(_Atomic uint32_t *word, int how_many)
{
    sys(futex, word, FUTEX_WAKE_PRIVATE, how_many);
}

void sys_nap(uint64_t ns)
{
    _Atomic uint32_t never = 0;
    futex_wait(&never, 0, ns);
}

uint64_t sys_signal_mask(int how, uint64_t signals)
{
    uint64_t old = 0;
    sys(rt_sigprocmask, how, &signals, &old, sizeof signals);
    return old;
}

long sys_signal_action(int number, const struct kernel_action *action, struct kernel_action *old)
{
    return sys(rt_sigaction, number, action, old, sizeof action->mask);
}

int sys_open(const char *path, int flags)
{
    enum { NEW_FILE_MODE = 0666 };
    long fd;
    do
        fd = sys(openat, AT_FDCWD, path, flags | O_CLOEXEC, flags & O_CREAT ? NEW_FILE_MODE : 0);
    while (fd == -EINTR);
    return (int)fd;
}

long sys_read(int fd, void *buffer, size_t size)
{
    long got;
    do
        got = sys(read, fd, buffer, size);
    while (got == -EINTR);
    return got;
}

long sys_write_all(int fd, const void *buffer, size_t size)
{
    for (size_t done = 0; done < size;) {
        long wrote = sys(write, fd, (const char *)buffer + done, size - done);
        if (wrote <= 0 && wrote != -EINTR)
            return wrote ? wrote : -EIO;
        done += wrote > 0 ? (size_t)wrote : 0;
    }
    return 0;
}

long sys_read_and_close(int fd, char *text, size_t size)
{
    text[0] = '\0';
    if (fd < 0)
        return fd;
    long got = sys_read(fd, text, size - 1);
    sys(close, fd);
    text[got > 0 ? got : 0] = '\0';
    return got;
}

long sys_read_file(const char *path, char *text, size_t size)
{
    return sys_read_and_close(sys_open(path, O_RDONLY), text, size);
}

void *sys_map_anywhere(size_t size)
{
    long start = sys(mmap, 0, size, PROT_READ | PROT_WRITE,
                     MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    return start < 0 ? NULL : (void *)start;
}

bool sys_each_thread(bool (*visit)(pid_t id, void *context), void *context)
{
    int folder = sys_open("/proc/self/task", O_RDONLY | O_DIRECTORY);
    if (folder < 0)
        return false;
    _Alignas(struct dirent64) char entries[8 * KIB];
    bool going_on = true;
    long got;
    while (going_on && (got = sys(getdents64, folder, entries, sizeof entries)) > 0)
        for (long at = 0; going_on && at < got;
             at += ((struct dirent64 *)(entries + at))->d_reclen) {
            pid_t id = (pid_t)strtol(entries + at + offsetof(struct dirent64, d_name), NULL, 10);
            going_on = !id || visit(id, context);
        }
    sys(close, folder);
    return going_on && got == 0;
}

uint64_t sys_random(void)
{
    uint64_t value = 0;
    if (sys(getrandom, &value, sizeof value, GRND_NONBLOCK) == sizeof value)
        return value;

    /* glibc's stack canary is made of these bytes too, so fold both halves beyond recovery. */
    uint64_t gift[2];
    memcpy(gift, (const void *)getauxval(AT_RANDOM), sizeof gift);
    unsigned __int128 product = (unsigned __int128)(gift[0] ^ now_ns()) * (gift[1] | 1);
    return (uint64_t)product ^ (uint64_t)(product >> 64);
}
