/* No input can choose what the heap costs, and nothing stays once it has been given back. */
#include "table.h"

#include <dlfcn.h>
#include <malloc.h>

CASE(refused_sizes)
{
    static void *volatile stale;
    keep_alive(32 * MIB);
    free(stale = malloc(64));
    need(!setrlimit(RLIMIT_AS, &(struct rlimit){64 * GIB, 64 * GIB}));
    for (int i = 0; i < 1000; i++) {
        free(filled(100, 1));
        must(!opaque(malloc(128 * GIB)) && errno == ENOMEM);
        must(mmap(NULL, 128 * GIB, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) == MAP_FAILED);
    }
}

/* A ring of stale pointers to blocks of 2 MiB, with no other frees. */
CASE(only_large_blocks_are_freed)
{
    static void *volatile stale[1000];
    for (size_t i = 0; i < 40 * COUNT(stale); i++)
        free(stale[i % COUNT(stale)] = malloc(2 * MIB));
}

static NOINLINE void build_and_free(size_t size, size_t count)
{
    void **list = NULL;
    for (size_t i = 0; i < count; i++) {
        void **node = opaque(malloc(size));
        *node = list;
        list = node;
    }
    for (void **next; list; list = next) {
        next = *list;
        free(list);
    }
}

CASE(tables_go_back)
{
    for (int round = 0; round < 2; round++) {
        build_and_free(8, 6 * MIB);
        build_and_free(100000, 20000);
        malloc_trim(0);
        check(status_bytes("RssAnon:") < 5 * MIB && status_bytes("VmPTE:") < 512 * KIB,
              "nothing is live, and %zu KiB are resident, beside %zu KiB of page tables",
              status_bytes("RssAnon:") / KIB, status_bytes("VmPTE:") / KIB);
    }
}

CASE(released_buffers_keep_few_pages)
{
    build_and_free(100000, 20000);
    int (*audit)(void) = (int (*)(void))dlsym(RTLD_DEFAULT, "markus_audit");
    must(audit && audit() == 0);
    check(status_bytes("RssAnon:") < 40 * MIB, "nothing is live, and %zu MiB are resident",
          status_bytes("RssAnon:") / MIB);
}

CASE(sparse_heap_has_a_small_quarantine)
{
    static char *buffers[8000];
    for (size_t i = 0; i < 8 * COUNT(buffers); i++) {
        free(buffers[i % COUNT(buffers)]);
        *(buffers[i % COUNT(buffers)] = opaque(malloc(100000))) = 1;
    }
    check(peak_rss() < 85 * MIB, "the peak was %zu MiB", peak_rss() / MIB);
}

CASE(sparse_buffers)
{
    for (int i = 0; i < 20000; i++) {
        char *buffer = opaque(malloc(i % 2 ? 300 * KIB : MIB + 8));
        check(!buffer[0], "a new block shows an earlier owner's data");
        buffer[0] = 1;
        if (i % 1000 < 2) {
            check(holds(buffer + 1, 290 * KIB, 0), "a new block shows an earlier owner's data");
            buffer[280 * KIB] = 1;
        }
        free(buffer);
    }
    check(peak_rss() < 24 * MIB, "the peak was %zu MiB", peak_rss() / MIB);
}

CASE(sparse_buffer_faults_at_once)
{
    volatile char *buffer = malloc(MIB);
    buffer[0] = 1;
    free(opaque((void *)buffer));
    buffer[0] = 2;
}

CASE(sizes_are_foretold)
{
    size_t (*nallocx)(size_t, int) = (size_t(*)(size_t, int))dlsym(RTLD_DEFAULT, "nallocx");
    must(nallocx);
    for (int shift = 0; shift < 15; shift += 3)
        for (size_t size = 1; size < 2 * MIB; size = nallocx(size, shift) + 1 + size / 8) {
            void *block = memalign((size_t)1 << shift, size);
            check(malloc_usable_size(block) == nallocx(size, shift), "%zu bytes got %zu, not %zu",
                  size, malloc_usable_size(block), nallocx(size, shift));
            free(block);
        }
}
