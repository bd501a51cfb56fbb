/* Prints an address and the usable size of its block, then misuses it. The size to ask for follows
 * the case's name. */
#include "table.h"
#include <malloc.h>

void free_sized(void *block, size_t size);
void free_aligned_sized(void *block, size_t alignment, size_t size);

static size_t size(void)
{
    return strtoul(case_argument, NULL, 10);
}

static void *announce(void *address, size_t usable)
{
    dprintf(STDOUT_FILENO, "%p %zu\n", address, usable);
    return opaque(address);
}

static void *live(void)
{
    void *block = filled(size(), 1);
    return announce(block, malloc_usable_size(block));
}

static void *freed(void)
{
    void *volatile block = live();
    free(block);
    return block;
}

static void *interior(void)
{
    return announce((char *)filled(size(), 1) + 16, 0);
}

CASE(double_free)
{
    free(freed());
}

CASE(double_sized_free)
{
    free_sized(freed(), size());
}

CASE(free_after_realloc)
{
    void *volatile block = live();
    opaque(malloc(size())); /* In the way of growing in place. */
    need(opaque(realloc(block, size() * 100)) != block);
    free(block);
}

CASE(free_interior)
{
    free(interior());
}

CASE(free_unaligned)
{
    free(announce((char *)filled(size(), 1) + 1, 0));
}

CASE(free_global)
{
    free(announce(last_words, 0));
}

CASE(free_mapping)
{
    free(announce(map_anonymous(size(), MAP_PRIVATE), 0));
}

CASE(free_wild)
{
    free(announce((void *)0x4141414141414140, 0));
}

CASE(realloc_freed)
{
    opaque(realloc(freed(), 10));
}

CASE(realloc_interior)
{
    opaque(realloc(interior(), 10));
}

CASE(realloc_global)
{
    opaque(realloc(announce(last_words, 0), 10));
}

CASE(size_too_large)
{
    free_sized(live(), size() * 4);
}

CASE(size_too_small)
{
    free_sized(live(), 1);
}

CASE(aligned_size_too_large)
{
    free_aligned_sized(live(), 16, size() * 4);
}

CASE(read_freed)
{
    printf("%d\n", ((volatile char *)freed())[size() / 2]);
}
