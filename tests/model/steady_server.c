/* steady_server SECONDS CPU_PERCENT: two threads serve requests from a cache of fixed size. A
 * request uses scratch buffers, of which one now and then becomes an entry, and may replace a large
 * block. The live heap is steady, so all else must be too. */
#include "case.h"

enum { ENTRIES = 30000, LARGE_ENTRIES = 40, THREADS = 2 };

static void *_Atomic entries[ENTRIES], *_Atomic large_entries[LARGE_ENTRIES];
static double began, duration, share;

static size_t below(uint64_t *state, size_t limit)
{
    *state = *state * 6364136223846793005U + 1442695040888963407U;
    return (*state >> 33) % limit;
}

static NOINLINE void *touched(size_t size)
{
    void *block = malloc(size);
    must(block);
    return opaque(memset(block, 1, 100));
}

static void serve(uint64_t *state)
{
    for (size_t size = KIB; size <= 64 * KIB; size *= 2) {
        void *scratch = touched(size);
        if (size == 2 * KIB && !below(state, 2000))
            scratch = atomic_exchange(&entries[below(state, ENTRIES)], scratch);
        free(scratch);
    }
    if (!below(state, 4))
        free(atomic_exchange(&entries[below(state, ENTRIES)], filled(100 + below(state, 8000), 1)));
    if (!below(state, 1000))
        free(atomic_exchange(&large_entries[below(state, LARGE_ENTRIES)],
                             filled(40 * KIB + below(state, 2 * MIB), 1)));
}

static void *work(void *seed)
{
    uint64_t state = (uintptr_t)seed;
    for (double taken; (taken = seconds(CLOCK_MONOTONIC) - began) < duration;) {
        if (seconds(CLOCK_PROCESS_CPUTIME_ID) > taken * share)
            nap(20);
        else
            for (int request = 0; request < 2000; request++)
                serve(&state);
    }
    return NULL;
}

int main(int argc, char **argv)
{
    check(argc == 3, "usage: steady_server SECONDS CPU_PERCENT");
    duration = strtod(argv[1], NULL);
    share = strtod(argv[2], NULL) / 100;
    began = seconds(CLOCK_MONOTONIC);
    pthread_t threads[THREADS];
    for (uintptr_t i = 0; i < THREADS; i++)
        threads[i] = start(work, (void *)i);
    for (size_t i = 0; i < THREADS; i++)
        join(threads[i]);
    return 0;
}
