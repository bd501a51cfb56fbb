/* The malloc family. */
#include "libc/alloc/malloc.h"

#include "diagnose/provenance.h"
#include "libc/alloc/block_calls.h"

#include <errno.h>
#include <malloc.h>
#include <stdlib.h>
#include <unistd.h>

void *own_malloc(size_t size)
{
    return allocate_inline(size);
}

void own_free(void *block)
{
    free_inline(block);
}

void *own_calloc(size_t count, size_t size)
{
    size_t total;
    if (unlikely(__builtin_mul_overflow(count, size, &total)))
        total = SIZE_MAX;
    size_t block_size;
    void *block = small_try_allocate(total, ORIGIN, &block_size);
    if (unlikely(!block))
        return allocate_zeroed_slow(total, CALLER, ORIGIN);
    small_wipe(block, block_size); /* a stale write may have followed the wipe in free */
    return block;
}

void *own_realloc(void *block, size_t size)
{
    if (!block)
        return allocate_inline(size);
    size_t old_size = small_live_size(block), new_size;
    if (unlikely(!old_size || !size))
        return reallocate_slow(block, size, CALLER, ORIGIN);
    if (heap_size_suits(old_size, size))
        return block;

    void *moved = small_try_allocate(heap_size_with_headroom(old_size, size), ORIGIN, &new_size);
    if (unlikely(!moved))
        return reallocate_slow(block, size, CALLER, ORIGIN);
    memcpy(moved, block, min_size(size, old_size));
    free_inline(block);
    return moved;
}

void *own_memalign(size_t alignment, size_t size)
{
    return allocate_aligned_inline(alignment, size);
}

int own_posix_memalign(void **block, size_t alignment, size_t size)
{
    if (alignment < sizeof(void *) || (alignment & (alignment - 1)))
        return EINVAL;
    void *aligned = allocate_aligned_inline(alignment, size);
    if (aligned)
        *block = aligned;
    return aligned ? 0 : ENOMEM;
}

void *own_valloc(size_t size)
{
    return own_memalign((size_t)getpagesize(), size);
}

void *own_pvalloc(size_t size)
{
    return own_valloc(size > PTRDIFF_MAX ? size
                                         : align_up(max_size(size, 1), (size_t)getpagesize()));
}

size_t own_malloc_usable_size(void *block)
{
    size_t size = small_live_size(block);
    return likely(size) ? size - PADDING_BYTES : usable_size(block);
}

EXPORT_AS(malloc, own_malloc);
EXPORT_AS(calloc, own_calloc);
EXPORT_AS(realloc, own_realloc);
EXPORT_AS(free, own_free);
EXPORT_AS(memalign, own_memalign);
EXPORT_AS(posix_memalign, own_posix_memalign);
EXPORT_AS(valloc, own_valloc);
EXPORT_AS(pvalloc, own_pvalloc);
EXPORT_AS(malloc_usable_size, own_malloc_usable_size);
EXPORT_AS(__libc_malloc, own_malloc);
EXPORT_AS(__libc_calloc, own_calloc);
EXPORT_AS(__libc_realloc, own_realloc);
EXPORT_AS(__libc_free, own_free);
EXPORT_AS(__libc_memalign, own_memalign);
EXPORT_AS(__libc_valloc, own_valloc);
EXPORT_AS(__libc_pvalloc, own_pvalloc);

/* The rest call the public names, so that they stay consistent with a program's own malloc. */
static void *(*const volatile public_malloc)(size_t) = malloc;
static void *(*const volatile public_realloc)(void *, size_t) = realloc;
static void (*const volatile public_free)(void *) = free;

EXPORT void *reallocarray(void *block, size_t count, size_t size)
{
    size_t total;
    return public_realloc(block, __builtin_mul_overflow(count, size, &total) ? SIZE_MAX : total);
}

EXPORT void free_sized(void *block, size_t size)
{
    check_size(block, size, true);
    public_free(block);
}

EXPORT void free_aligned_sized(void *block, size_t alignment, size_t size)
{
    check_size(block, size, alignment <= GRANULE_BYTES);
    public_free(block);
}

bool malloc_is_ours(void)
{
    return public_malloc == own_malloc;
}

bool free_is_ours(void)
{
    return public_free == own_free;
}

bool malloc_reaches_us(void)
{
    if (malloc_is_ours())
        return true;
    void *probe = public_malloc(1);
    bool ours = provenance_block_around((uintptr_t)probe).start;
    public_free(probe);
    return ours;
}
