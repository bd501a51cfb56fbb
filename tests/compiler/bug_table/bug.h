/* Each program here commits one bug and tries to profit from it. It exits 0 if the bug was
 * harmless, and 1 if it went unnoticed and did harm. tests/scripts/bug_table.py runs them. */
#ifndef BUG_H
#define BUG_H

#include "case.h"

#include <stddef.h>

enum { OBJECT_BYTES = 48, SPRAYED = 20000, SPRAYED_WIDELY = 400000 };

static char *sprayed[SPRAYED + SPRAYED_WIDELY];
static size_t sprayed_count;

/* Outlasts any quarantine that only delays, and then keeps many copies of `contents`. */
static inline void spray(const void *contents)
{
    for (size_t i = 0; i < 16 * MIB / OBJECT_BYTES; i++)
        free(opaque(malloc(OBJECT_BYTES)));
    for (size_t i = 0; i < SPRAYED; i++)
        sprayed[sprayed_count++] = (char *)memcpy(malloc(OBJECT_BYTES), contents, OBJECT_BYTES);
}

/* The same, with so many copies that every place which is free gets one. */
static inline void spray_widely(const void *contents)
{
    spray(contents);
    for (size_t i = 0; i < SPRAYED_WIDELY; i++)
        sprayed[sprayed_count++] = (char *)memcpy(malloc(OBJECT_BYTES), contents, OBJECT_BYTES);
}

/* Leaves before anything that it has overwritten is used. */
NOINLINE static void run_past(char *array, size_t size)
{
    for (size_t i = 0; i < size + 16; i++)
        ((volatile char *)opaque(array))[i] = 'A';
    fail("missed: the write went on");
}

static inline void check_spray(const void *contents)
{
    for (size_t i = 0; i < sprayed_count; i++)
        check(!memcmp(sprayed[i], contents, OBJECT_BYTES), "missed: another object was changed");
}

/* Changes `count` bytes from `offset` on in some of many blocks, and frees them all. The victims
 * lie well inside a page, so that what a short run meets does not depend on luck. */
static inline void overrun(size_t size, ptrdiff_t offset, size_t count)
{
    enum { BLOCKS = 400, MARGIN_BYTES = 512, PAGE_BYTES = 4096 };
    static char *blocks[BLOCKS];
    for (size_t i = 0; i < BLOCKS; i++)
        blocks[i] = (char *)filled(size, 1);
    for (size_t i = BLOCKS / 4; i < BLOCKS / 2; i++) {
        size_t in_page = (uintptr_t)blocks[i] % PAGE_BYTES;
        if (size < PAGE_BYTES && (in_page < MARGIN_BYTES || in_page > PAGE_BYTES - MARGIN_BYTES))
            continue;
        memset(blocks[i] + offset, 'A', count);
    }
    for (size_t i = 0; i < BLOCKS; i++)
        free(blocks[i]);
    fail("missed: the program ran to its end");
}

#endif
