/* crowd small|large MIB: 64 threads each replace random blocks of their own, until they have freed
 * so many MiB between them. Small ones have up to 1,000 bytes, and large ones 36 to 100 KB. */
#include "case.h"

enum { THREADS = 64, SMALL_BLOCKS = 5000, LARGE_BLOCKS = 40 };

static bool large;
static size_t bytes_each;
static pthread_barrier_t gate;

static void *replace(void *number)
{
    char *blocks[SMALL_BLOCKS] = {0};
    uint64_t random = (uintptr_t)number;
    pthread_barrier_wait(&gate);
    for (size_t done = 0, size, turn_ends = 0; done < bytes_each; done += size) {
        random = random * 6364136223846793005U + 1442695040888963407U;
        char **place = &blocks[(random >> 48) % (large ? LARGE_BLOCKS : SMALL_BLOCKS)];
        size = large ? 36000 + (random >> 24) % 64000 : 8 + (random >> 24) % 992;
        check(!*place || **place == (char)(uintptr_t)number, "a live block was overwritten");
        free(*place);
        *place = filled(size, (int)(uintptr_t)number);

        /* Short turns keep them all busy at once, however few the processors. */
        if (done > turn_ends) {
            turn_ends = done + 128 * KIB;
            sched_yield();
        }
    }
    for (size_t i = 0; i < SMALL_BLOCKS; i++)
        free(blocks[i]);
    return NULL;
}

int main(int argc, char **argv)
{
    must(argc == 3 && !pthread_barrier_init(&gate, NULL, THREADS));
    large = !strcmp(argv[1], "large");
    bytes_each = strtoul(argv[2], NULL, 10) * MIB / THREADS;
    pthread_t threads[THREADS];
    for (uintptr_t i = 0; i < THREADS; i++)
        threads[i] = start(replace, (void *)(i + 1));
    for (size_t i = 0; i < THREADS; i++)
        join(threads[i]);
    return 0;
}
