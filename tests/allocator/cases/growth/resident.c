/* Only memory that the program has touched, and still has a use for, is resident. */
#include "table.h"
#include <malloc.h>
#include <markus.h>

#pragma weak markus_audit

static void use_first_bytes(size_t size, bool zeroed)
{
    static void *buffers[4000];
    size_t before = status_bytes("VmHWM:");
    for (size_t i = 0; i < 3 * COUNT(buffers); i++) {
        void **buffer = &buffers[i * 7919 % COUNT(buffers)];
        free(*buffer);
        *buffer = memset(opaque(zeroed ? calloc(1, size) : malloc(size)), 1, 100);
    }
    size_t each = (status_bytes("VmHWM:") - before) / COUNT(buffers);
    check(each < size / 2 || each < 3 * PAGE, "each buffer of %zu bytes took %zu", size, each);
}

CASE(untouched_buffers)
{
    use_first_bytes(32000, false);
}

CASE(untouched_zeroed_buffers)
{
    use_first_bytes(24000, true);
}

CASE(untouched_large_buffers)
{
    use_first_bytes(60000, true);
}

static NOINLINE void leave_pages_idle(size_t size)
{
    void *volatile blocks[7];
    free(filled(size, 1));
    for (size_t i = 0; i < COUNT(blocks); i++)
        blocks[i] = filled(size, 1);
    for (size_t i = 0; i < COUNT(blocks); i++)
        free(blocks[i]);
}

/* The audit frees the addresses that the block has given up, so that it can grow into them. */
CASE(idle_pages_make_way_for_growth_in_place)
{
    char *block = opaque(malloc(GIB));
    leave_pages_idle(8 * MIB);
    block = realloc(block, 2 * MIB);
    must(block && (!markus_audit || markus_audit() == 0));
    for (size_t size = 4 * MIB; size <= 64 * MIB; size += 2 * MIB) {
        must((block = realloc(block, size)));
        memset(block + size - 2 * MIB, 1, 2 * MIB);
    }
    check(peak_rss() < 100 * MIB, "64 MiB took %zu", peak_rss() / MIB);
    free(block);
}

enum { THREADS = 150 };
static pthread_barrier_t barrier;

static void *work_once(void *unused)
{
    for (size_t size = 16; size <= 32000; size += size / 8 + 8) {
        void *volatile blocks[8];
        for (size_t i = 0; i < COUNT(blocks); i++)
            blocks[i] = filled(size, 1);
        for (size_t i = 0; i < COUNT(blocks); i++) {
            free(blocks[i]);
            blocks[i] = NULL;
        }
    }
    pthread_barrier_wait(&barrier);
    pthread_barrier_wait(&barrier);
    return unused;
}

static bool idle_threads_keep_little(void)
{
    return status_bytes("VmRSS:") < 24 * MIB + THREADS * 192 * KIB;
}

static void leave_threads_idle(void)
{
    must(pthread_barrier_init(&barrier, NULL, THREADS + 1) == 0);
    for (int i = 0; i < THREADS; i++)
        start(work_once, NULL);
    pthread_barrier_wait(&barrier);
}

CASE(idle_threads)
{
    leave_threads_idle();
    await(idle_threads_keep_little(), nap(20));
}

CASE(idle_threads_beside_a_busy_one)
{
    leave_threads_idle();
    await(idle_threads_keep_little(), (churn(MIB), nap(10)));
}

enum { PARENT_MIB = 384 };

static void work_with_little(void)
{
    char text[4096];
    static void *kept[256];
    for (size_t i = 0; i < 1000000; i++) {
        void **block = &kept[i * 7919 % COUNT(kept)];
        free(*block);
        *block = filled(16 + i * 31 % 1000, 1);
    }
    const char *field =
        strstr(read_text("/proc/self/smaps_rollup", text, sizeof text), "Private_Dirty:");
    need(field);
    size_t mib = strtoul(field + strlen("Private_Dirty:"), NULL, 10) / KIB;
    check(mib < PARENT_MIB / 12, "the worker has %zu MiB of its own", mib);
}

CASE(forked_worker_goes_on_sharing)
{
    for (size_t i = 0; i < PARENT_MIB * MIB / 1000; i++)
        filled(1000, 1);
    reap(fork_to(work_with_little), "the worker");
}

/* Only a few sizes are in use at any time, and each block outlives what a ring would wait for. */
CASE(sizes_that_drift)
{
    static void *kept[4 * MIB / 1000];
    size_t before = status_bytes("RssAnon:");
    for (size_t size = 1000; size < 32000; size += size / 32)
        for (size_t done = 0, i = 0; done < 16 * MIB; done += size, i++) {
            size_t count = 4 * MIB / size;
            free(kept[i % count]);
            kept[i % count] = filled(size, 1);
            for (; count < COUNT(kept) && kept[count]; count++) {
                free(kept[count]);
                kept[count] = NULL;
            }
        }
    size_t grown = status_bytes("RssAnon:") - before;
    check(grown < 15 * MIB, "4 MiB of blocks take %zu KiB", grown / KIB);
}
