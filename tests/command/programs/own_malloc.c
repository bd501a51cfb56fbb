/* Defines malloc, as Chromium does. With an argument, it waits to be ended. */
#include <stddef.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

enum { ALIGNMENT = 16, POOL_BYTES = 1 << 20 };

static _Alignas(ALIGNMENT) char pool[POOL_BYTES];
static size_t used;

void *malloc(size_t size)
{
    if (size >= POOL_BYTES / 2 - used)
        return NULL;
    void *block = pool + used;
    used += (size + ALIGNMENT) / ALIGNMENT * ALIGNMENT;
    return block;
}

void *calloc(size_t count, size_t size)
{
    return malloc(count * size);
}

void *realloc(void *block, size_t size)
{
    void *moved = malloc(size);
    return moved && block ? memmove(moved, block, size) : moved;
}

void free(void *block)
{
    (void)block;
}

int main(int argc, char **argv)
{
    (void)argv;
    puts("ready");
    fflush(stdout);
    if (argc > 1)
        pause();
    return 0;
}
