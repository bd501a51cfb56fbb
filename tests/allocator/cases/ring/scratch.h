/* Gets blocks from a ring. A site is a call at one depth of the stack, so each function here that
 * allocates does so in one loop. */
#ifndef SCRATCH_H
#define SCRATCH_H

#include "table.h"

#include <dlfcn.h>
#include <malloc.h>
#include <markus.h>

/* Enough for a site to be trusted and its ring to open. */
#define WARMING_BYTES (16 * MIB)
#define BERTH_BYTES (2 * MIB)

static inline size_t chosen_size(void)
{
    return case_argument ? strtoul(case_argument, NULL, 10) : 8000;
}

static inline struct markus_stats stats(void)
{
    struct markus_stats now;
    markus_get_stats(&now, sizeof now);
    return now;
}

/* Makes and frees `total` bytes, and then returns one more block from the same site. */
static NOINLINE char *after_scratch(size_t size, size_t total)
{
    for (size_t done = 0;; done += size) {
        char *block = filled(size, 1);
        if (done >= total)
            return block;
        free(block);
    }
}

static inline void use_scratch(size_t size, size_t total)
{
    free(after_scratch(size, total));
}

/* The rings lie just below the large blocks, and far above the small ones. */
static inline bool is_in_ring(const void *block)
{
    static uintptr_t first_large;
    if (!first_large)
        first_large = (uintptr_t)opaque(valloc(1));
    uintptr_t distance = first_large - (uintptr_t)block;
    return distance > GIB && distance <= 33 * GIB;
}

/* Trust lapses now and then, for a few blocks. */
static inline char *ring_block(size_t size)
{
    for (int tries = 0; tries < 4; tries++) {
        char *block = after_scratch(size, WARMING_BYTES);
        if (is_in_ring(block))
            return block;
        free(block);
    }
    fail("blocks of %zu bytes that die at once are not cut from a ring", size);
}

static inline size_t count_mappings(void)
{
    static char maps[4 * MIB];
    size_t lines = 0;
    for (const char *at = read_text("/proc/self/maps", maps, sizeof maps); *at; at++)
        lines += *at == '\n';
    return lines;
}

#endif
