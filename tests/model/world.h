/* What all parts of the model share: its settings, its random numbers and its disguise. */
#ifndef WORLD_H
#define WORLD_H

#include "case.h"

enum { RECORDS = 1024, MOST_WORKERS = 16, GRANULE = 16 };
typedef volatile uintptr_t word;

#define SETTINGS(X)                                                                            \
    X(seed, 1, "the seed of every thread's sequence")                                          \
    X(threads, 3, "workers")                                                                   \
    X(operations, 20000, "operations of each worker")                                          \
    X(seconds, 0, "if not 0, go on for this long instead")                                     \
    X(cpu_percent, 0, "if not 0, sleep so as to use this share of a core")                     \
    X(fork_one_in, 4000, "how rarely an operation is a fork; 0 for never")                     \
    X(starve_every, 0, "if not 0, descriptors run out and come back after so many operations") \
    X(freed_carriers, 0, "1 to store pointers in freed blocks, which must keep their pages")   \
    X(scratch, 0, "1 for sites that earn and lose a ring's trust, and audits on request")      \
    X(scarce, 0, "1 if memory, threads or audits may be refused, in good form")

static struct {
#define FIELD(name, fallback, meaning) unsigned long name;
    SETTINGS(FIELD)
} settings = {
#define FALLBACK(name, fallback, meaning) fallback,
    SETTINGS(FALLBACK)};

#define TALLIES(X) X(operations) X(allocations) X(dangling) X(moves) X(waits) X(forks) X(refusals)

static struct {
#define COUNTER(name) _Atomic unsigned long name;
    TALLIES(COUNTER)
} tally;

static __thread uint64_t random_state;

static inline size_t below(size_t limit)
{
    random_state = random_state * 6364136223846793005U + 1442695040888963407U;
    return (random_state >> 33) % limit;
}

static inline bool one_in(size_t chances)
{
    return chances && !below(chances);
}

/* Every path of the heap: thread caches, whole pages, and blocks that lose their pages in free. */
static inline size_t random_size(void)
{
    if (one_in(2000))
        return below(3 * MIB);
    if (one_in(200))
        return below(200 * KIB);
    if (one_in(8))
        return (size_t)1 << below(14);
    return below(one_in(4) ? 2 * KIB : 200);
}

/* The model knows a block by the number of its first granule, which no audit takes for a pointer,
 * so that the only visible pointer is the one that it plants. */
typedef uintptr_t disguise;

static inline disguise hide(const void *block)
{
    return (uintptr_t)block / GRANULE;
}

static inline void *reveal(disguise block)
{
    return (void *)(block * GRANULE);
}

/* Returns whether the call worked. A refusal is a failure, unless resources are scarce. */
static inline bool granted(bool success, const char *what)
{
    check(success || (settings.scarce && (errno == ENOMEM || errno == EAGAIN)), "%s: %m", what);
    tally.refusals += !success;
    return success;
}

/* For what the model cannot do without. */
#define insist(condition) await(granted(condition, #condition), nap(1))

static inline void *try_to_map(void *at, size_t size)
{
    int flags = MAP_PRIVATE | MAP_ANONYMOUS | (at ? MAP_FIXED : 0);
    void *start = mmap(at, size, PROT_READ | PROT_WRITE, flags, -1, 0);
    return granted(start != MAP_FAILED, "mmap") ? start : NULL;
}

/* glibc keeps the stacks that it makes, with any stale address on them. These go away. */
enum { STACK_BYTES = 512 * KIB };
struct clean_thread {
    pthread_t handle;
    void *stack;
};

static inline bool clean_thread_start(struct clean_thread *thread, void *(*body)(void *), void *arg)
{
    pthread_attr_t attributes;
    if (!(thread->stack = try_to_map(NULL, STACK_BYTES)))
        return false;
    must(pthread_attr_init(&attributes) == 0);
    must(pthread_attr_setstack(&attributes, thread->stack, STACK_BYTES) == 0);
    errno = pthread_create(&thread->handle, &attributes, body, arg);
    if (granted(!errno, "pthread_create"))
        return true;
    must(munmap(thread->stack, STACK_BYTES) == 0);
    return false;
}

static inline void clean_thread_join(struct clean_thread thread)
{
    join(thread.handle);
    must(munmap(thread.stack, STACK_BYTES) == 0);
}

#endif
