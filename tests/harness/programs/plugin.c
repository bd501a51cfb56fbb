/* A library for plugin_host.c: it allocates, frees and keeps pointers on the host's behalf. */
#include <stdint.h>
#include <stdlib.h>

static volatile uintptr_t globals[64];
static __thread volatile uintptr_t thread_locals[64];

volatile uintptr_t *plugin_place(int thread_local)
{
    return thread_local ? thread_locals : globals;
}

void *plugin_realloc(void *block, size_t size)
{
    return block ? realloc(block, size) : malloc(size);
}

void plugin_free(void *block)
{
    free(block);
}
