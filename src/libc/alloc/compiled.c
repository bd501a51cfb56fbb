/* The runtime's names for the allocation calls. Every call reads the context, so they add nothing.
 * As aliases, they would displace the usual names in profiles and stack traces. */
#include "libc/alloc/malloc.h"

void *_Znwm(size_t size);

EXPORT void *markus_rt_malloc(size_t size)
{
    return own_malloc(size);
}

EXPORT void *markus_rt_calloc(size_t count, size_t size)
{
    return own_calloc(count, size);
}

EXPORT void *markus_rt_realloc(void *block, size_t size)
{
    return own_realloc(block, size);
}

EXPORT void *markus_rt_memalign(size_t alignment, size_t size)
{
    return own_memalign(alignment, size);
}

EXPORT void *markus_rt_new(size_t size)
{
    return _Znwm(size);
}
