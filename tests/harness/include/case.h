/* What every test program shares. A case exits 0 when it passes, 1 after one line of explanation
 * when it fails, and 77 when the machine does not allow its situation to be set up.
 *
 * CASE_CHURN_DIVISOR  frees that many times less, for runs whose audits are that much more frequent
 * CASE_COUNTER        names the statistic that counts the kind of audit under test
 * CASE_LIVE_MIB       keeps that many MiB of blocks alive, and audits them, before main starts
 * CASE_SHOW_NEEDS     names each `need` that is granted, on standard error */
#ifndef CASE_H
#define CASE_H

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <semaphore.h>
#include <signal.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>
#ifndef __cplusplus
#include <stdatomic.h>
#endif

#define KIB ((size_t)1 << 10)
#define MIB ((size_t)1 << 20)
#define GIB ((size_t)1 << 30)
#define PAGE ((size_t)sysconf(_SC_PAGESIZE))
#define COUNT(array) (sizeof(array) / sizeof *(array))
#define NOINLINE __attribute__((noinline, unused))

enum { FAILED = 1, CANNOT_SET_UP = 77 };

/* How long to wait for what must happen soon. Only a hang should exceed it, never a
 * busy machine. */
enum { PATIENCE_S = 40 };

#define fail(...) leave(FAILED, snprintf(last_words, sizeof last_words - 1, __VA_ARGS__))
#define skip(...) leave(CANNOT_SET_UP, snprintf(last_words, sizeof last_words - 1, __VA_ARGS__))
#define check(condition, ...) ((condition) ? (void)0 : fail(__VA_ARGS__))
/* For calls where the expression and errno say all there is to say. */
#define must(condition) check(condition, "line %d: %s: %m", __LINE__, #condition)
/* For set-up that a kernel or a container may refuse. */
#define need(condition) \
    ((condition) ? note_granted("granted: " #condition "\n") : skip("%s: %m", #condition))

static char last_words[512];
static size_t churn_divisor = 1;
static bool show_needs;

/* Avoids stdio streams: the heap may be what is broken. */
__attribute__((noreturn)) static inline void leave(int status, int length)
{
    if (length > (int)sizeof last_words - 2)
        length = sizeof last_words - 2;
    last_words[length] = '\n';
    _exit(write(STDERR_FILENO, last_words, length + 1) < 0 ? FAILED : status);
}

static inline void note_granted(const char *line)
{
    if (show_needs && write(STDERR_FILENO, line, strlen(line)) < 0)
        _exit(FAILED);
}

/* Makes the compiler treat the block as used and the address as unknown. */
static inline void *opaque(void *p)
{
    __asm__ volatile("" : "+r"(p) : : "memory");
    return p;
}

static inline void *filled(size_t size, int byte)
{
    void *p = malloc(size);
    check(p, "malloc(%zu) returned NULL", size);
    return opaque(memset(p, byte, size));
}

static inline bool holds(const void *p, size_t size, int byte)
{
    const unsigned char *bytes = (const unsigned char *)p;
    return !size || (bytes[0] == (unsigned char)byte && !memcmp(bytes, bytes + 1, size - 1));
}

static inline void *map_anonymous(size_t size, int flags)
{
    void *start = mmap(NULL, size, PROT_READ | PROT_WRITE, flags | MAP_ANONYMOUS, -1, 0);
    must(start != MAP_FAILED);
    return start;
}

/* An open file of `size` zero bytes, with no name. */
static inline int scratch_file(size_t size)
{
    char name[] = "scratch-XXXXXX";
    int file = mkstemp(name);
    must(file >= 0 && unlink(name) == 0 && ftruncate(file, size) == 0);
    return file;
}

/* A queue of blocks, linked through their first words. */
struct elders {
    void **first, **last;
    size_t count;
};

static inline void elders_free_down_to(struct elders *elders, size_t count)
{
    for (void **oldest; elders->count > count; elders->count--) {
        oldest = elders->first;
        elders->first = (void **)*oldest;
        free((void *)oldest);
    }
}

static inline void elders_add(struct elders *elders, void *block)
{
    *(elders->count++ ? elders->last : (void **)&elders->first) = block;
    elders->last = (void **)block;
    elders_free_down_to(elders, 768);
}

/* Allocates and frees `total` bytes in small blocks, checking each one's contents. A third of them
 * live too long for a ring, so that it takes audits to get the memory back. */
static inline void churn(size_t total)
{
    struct {
        void *p;
        size_t size;
    } live[64] = {{0, 0}};
    struct elders elders = {NULL, NULL, 0};
    uint32_t seed = (uint32_t)total;
    total /= churn_divisor;
    for (size_t done = 0, held = 0; done < total || held;) {
        for (int i = 0; i < (int)COUNT(live); i++) {
            if (live[i].p) {
                check(holds(live[i].p, live[i].size, i + 1), "a live block was overwritten");
                if (i % 3)
                    free(live[i].p);
                else
                    elders_add(&elders, live[i].p);
                live[i].p = NULL;
                held--;
            }
            if (done < total) {
                seed = seed * 1664525 + 1013904223;
                live[i].size = 16 + (seed >> 22);
                live[i].p = filled(live[i].size, i + 1);
                done += live[i].size;
                held++;
            }
        }
    }
    elders_free_down_to(&elders, 0);
}

/* Needs no /proc and no descriptor. See ../programs/launch.c for what it starts from. */
static inline size_t peak_rss(void)
{
    struct rusage usage;
    check(!getenv("CASE_PEAK_IS_INHERITED"), "this process began with pytest's peak memory");
    must(getrusage(RUSAGE_SELF, &usage) == 0);
    return usage.ru_maxrss * KIB;
}

/* Also fails an allocator that survives a situation only by no longer reclaiming. */
static inline void churn_bounded(void)
{
    size_t before = peak_rss(), total = 512 * MIB / churn_divisor;
    churn(512 * MIB);
    size_t growth = peak_rss() - before;
    check(growth < total / 2, "RSS grew by %zu MiB over %zu MiB of frees", growth / MIB,
          total / MIB);
}

/* Reads a small file without allocating. The text is empty if the file cannot be read. */
static inline char *read_text(const char *path, char *text, size_t size)
{
    int file = open(path, O_RDONLY);
    size_t length = 0;
    for (ssize_t more; (more = read(file, text + length, size - 1 - length)) > 0;)
        length += (size_t)more; /* /proc gives about a page at a time */
    text[length] = 0;
    if (file >= 0)
        close(file);
    return text;
}

/* A size from /proc/self/status, such as "VmRSS:". */
static inline size_t status_bytes(const char *field)
{
    char text[4096];
    const char *found = strstr(read_text("/proc/self/status", text, sizeof text), field);
    check(found, "/proc/self/status has no %s", field);
    return strtoul(found + strlen(field), NULL, 10) * KIB;
}

static inline double seconds(clockid_t clock)
{
    struct timespec t;
    clock_gettime(clock, &t);
    return (double)t.tv_sec + (double)t.tv_nsec / 1e9;
}

/* nap, take and reap retry on EINTR, so that only the cases about waits depend on its absence. */
static inline void nap(long ms)
{
    struct timespec t = {ms / 1000, ms % 1000 * 1000000};
    while (nanosleep(&t, &t) && errno == EINTR)
        continue;
}

static inline void take(sem_t *semaphore)
{
    must(TEMP_FAILURE_RETRY(sem_wait(semaphore)) == 0);
}

static inline int wait_status(pid_t child)
{
    int status;
    must(child > 0 && TEMP_FAILURE_RETRY(waitpid(child, &status, 0)) == child);
    return status;
}

static inline void reap(pid_t child, const char *what)
{
    int status = wait_status(child);
    if (WIFEXITED(status) &&
        (WEXITSTATUS(status) == FAILED || WEXITSTATUS(status) == CANNOT_SET_UP))
        _exit(WEXITSTATUS(status)); /* The child has already said why. */
    check(status == 0, "%s ended with wait status %#x", what, status);
}

static inline pid_t fork_to(void (*body)(void))
{
    pid_t child = fork();
    if (child == 0) {
        body();
        _exit(0);
    }
    return child;
}

/* Evaluates `meanwhile` until `condition` holds. */
#define await(condition, meanwhile)                                                       \
    for (double limit = seconds(CLOCK_MONOTONIC) + PATIENCE_S; !(condition); (meanwhile)) \
    check(seconds(CLOCK_MONOTONIC) < limit, "line %d: still not %s", __LINE__, #condition)

static inline pthread_t start(void *(*body)(void *), void *arg)
{
    pthread_t thread;
    must((errno = pthread_create(&thread, NULL, body, arg)) == 0);
    return thread;
}

static inline void *join(pthread_t thread)
{
    void *result;
    must((errno = pthread_join(thread, &result)) == 0);
    return result;
}

/* Replaces the process by itself, with these arguments; the second may be NULL. */
static inline void exec_self(const char *first, const char *second)
{
    execl("/proc/self/exe", program_invocation_name, first, second, NULL);
    if (errno == ENOEXEC)
        skip("an emulated program cannot exec itself");
    fail("exec: %m");
}

/* Builds a list that is never freed. Every page holds pointers, so no audit can skip one. */
static inline void keep_alive(size_t total)
{
    static void *volatile head;
    for (size_t done = 0; done < total; done += 250) {
        void **node = (void **)filled(250, 0);
        *node = head;
        head = node;
    }
}

__attribute__((constructor)) static void follow_environment(void)
{
    const char *divisor = getenv("CASE_CHURN_DIVISOR"), *live_mib = getenv("CASE_LIVE_MIB");
    show_needs = getenv("CASE_SHOW_NEEDS") != NULL;
    if (live_mib) {
        keep_alive(strtoul(live_mib, NULL, 10) * MIB);
        churn(strtoul(live_mib, NULL, 10) * MIB);
    }
    if (divisor)
        churn_divisor = strtoul(divisor, NULL, 10);
}

static inline bool is_asleep(pid_t id)
{
    char path[64], text[512];
    snprintf(path, sizeof path, "/proc/self/task/%d/stat", id);
    return strstr(read_text(path, text, sizeof text), ") S ");
}

#endif
