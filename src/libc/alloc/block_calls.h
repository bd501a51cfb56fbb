/* Allocating, freeing and resizing for any caller: the checks, the reports and the answer to a lack
 * of memory that all entry points share. `caller` is the entry point's return address. */
#ifndef MARKUS_LIBC_ALLOC_BLOCK_CALLS_H
#define MARKUS_LIBC_ALLOC_BLOCK_CALLS_H

#include "heap/heap.h"
#include "heap/small.h"

#include <errno.h>

#define CALLER __builtin_return_address(0)

/* NULL with ENOMEM, after an audit has failed to make room. */
void *allocate_slow(struct request request, const void *caller);
void *allocate_plain_slow(size_t size, const void *caller, uintptr_t origin);
void *allocate_zeroed_slow(size_t size, const void *caller, uintptr_t origin);

void free_slow(void *block, const void *caller);
void *reallocate_slow(void *block, size_t size, const void *caller, uintptr_t origin);

/* The bytes that the program may use in a live block, or 0. */
size_t usable_size(const void *block);

/* Aborts unless a live block could have been allocated with `size`. With `exact` false, only a size
 * that is too large counts. Anything but a live block is left for free to report. */
void check_size(const void *block, size_t size, bool exact);

ALWAYS_INLINE void *allocate_inline(size_t size)
{
    size_t block_size;
    void *block = small_try_allocate(size, ORIGIN, &block_size);
    return likely(block) ? block : allocate_plain_slow(size, CALLER, ORIGIN);
}

/* As in glibc, an alignment that is no power of two is rounded up to one. */
ALWAYS_INLINE void *allocate_aligned_inline(size_t alignment, size_t size)
{
    if (alignment > SIZE_MAX / 2 + 1) {
        errno = EINVAL;
        return NULL;
    }
    if (alignment <= GRANULE_BYTES)
        return allocate_inline(size);
    alignment = (size_t)2 << floor_log2(alignment - 1);
    return allocate_slow((struct request){size, alignment, POOL_ORDINARY, false, ORIGIN}, CALLER);
}

ALWAYS_INLINE void free_inline(void *block)
{
    if (unlikely(!small_try_free(block, 0)) && block)
        free_slow(block, CALLER);
}

#endif
