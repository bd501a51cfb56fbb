/* Jobs whose cost must not outgrow them. test_growth.py reads it from the statistics. */
#include "table.h"
#include <malloc.h>

CASE(stale_pointers_to_large_blocks)
{
    static char *volatile table[10000];
    for (size_t i = 0; i < COUNT(table); i++) {
        must(table[i] = malloc(100000));
        table[i][0] = 1;
        free(table[i]);
    }
    churn(256 * MIB);
    for (size_t i = 0; i < 1000; i++) {
        char *block = opaque(malloc(100000));
        for (size_t each = 0; each < COUNT(table); each++)
            check(block != table[each], "a block that is pointed to was reused");
    }
}

CASE(trim_after_each_request)
{
    keep_alive(64 * MIB);
    for (int i = 0; i < 500; i++) {
        free(filled(100, 1));
        malloc_trim(0);
    }
}

CASE(trim_after_much_is_freed)
{
    static void *blocks[64 * KIB];
    for (int round = 0; round < 3; round++) {
        for (size_t i = 0; i < COUNT(blocks); i++)
            blocks[i] = filled(1000, 1);
        malloc_trim(0);
        for (size_t i = 0; i < COUNT(blocks); i++)
            free(blocks[i]);
        malloc_trim(0);
        size_t resident = status_bytes("VmRSS:");
        check(resident < 16 * MIB, "%zu MiB are resident, though only stale pointers remain",
              resident / MIB);
    }
}

/* Each block points to the next to be freed, which is far away. */
CASE(teardown)
{
    enum { BLOCKS = 500009, STRIDE = 7919 };
    void ***blocks = map_anonymous(BLOCKS * sizeof *blocks, MAP_PRIVATE);
    for (size_t i = 0; i < BLOCKS; i++)
        blocks[i] = filled(500, 1);
    for (size_t i = 0; i < BLOCKS; i++)
        *blocks[i] = i + STRIDE == BLOCKS ? NULL : blocks[(i + STRIDE) % BLOCKS];
    void **block = blocks[0];
    must(munmap(blocks, BLOCKS * sizeof *blocks) == 0);
    for (void **next; block; block = next) {
        next = *block;
        free(block);
    }
}

/* The heap is large enough to be marked concurrently. What the program has given up had no pages,
 * so all that it frees afterwards is growth. */
CASE(churn_after_teardown)
{
    static void *blocks[2048];
    keep_alive(256 * MIB);
    for (size_t i = 0; i < COUNT(blocks); i++)
        must(blocks[i] = malloc(MIB));
    for (size_t i = 0; i < COUNT(blocks); i++)
        free(blocks[i]);
    churn(2 * GIB);
    check(peak_rss() < 512 * MIB, "256 MiB took %zu", peak_rss() / MIB);
}

CASE(partly_used_buffers)
{
    static char *buffers[2500];
    for (size_t i = 0; i < 5 * COUNT(buffers); i++) {
        char **buffer = &buffers[i * 7919 % COUNT(buffers)];
        free(*buffer);
        must(*buffer = malloc(40000));
        **buffer = 1;
    }
}
