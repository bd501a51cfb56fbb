/* Allocating, freeing and resizing for any caller: the checks, the reports and the answer to a lack
 * of memory that all entry points share. `caller` is the entry point's return address. */
#ifndef MARKUS_LIBC_ALLOC_BLOCK_CALLS_H
#define MARKUS_LIBC_ALLOC_BLOCK_CALLS_H

#include "heap/heap.h"
#include "heap/small.h"

#define CALLER __builtin_return_address(0)

/* NULL with ENOMEM, after an audit has failed to make room. */
void *allocate_slow(struct request request, const void *caller);
void *allocate_plain_slow(size_t size, const void *caller);
void *allocate_zeroed_slow(size_t size, const void *caller);

void free_slow(void *block, const void *caller);
void *reallocate_slow(void *block, size_t size, const void *caller);

/* The bytes that the program may use in a live block, or 0. */
size_t usable_size(const void *block);

/* Aborts unless a live block could have been allocated with `size`. With `exact` false, only a size
 * that is too large counts. Anything but a live block is left for free to report. */
void check_size(const void *block, size_t size, bool exact);

ALWAYS_INLINE void *allocate_inline(size_t size)
{
    struct bin *bin = small_ready_bin(size);
    return likely(bin) ? bin_take_lowest(bin) : allocate_plain_slow(size, CALLER);
}

ALWAYS_INLINE void free_inline(void *block)
{
    struct slot slot;
    if (unlikely(!small_find_live(block, &slot) || !small_try_quarantine(block, slot)) && block)
        free_slow(block, CALLER);
}

#endif
