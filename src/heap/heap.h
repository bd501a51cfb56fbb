/* The heap as a whole, for any size and any option. The fast paths are in small.h.
 * Locks: none held on entry, unless stated. */
#ifndef MARKUS_HEAP_HEAP_H
#define MARKUS_HEAP_HEAP_H

#include "heap/span.h"
#include "markus.h"

/* Call once, after the options are read. Without `fast_paths`, those of small.h always decline. */
void heap_init(bool fast_paths);

/* NULL when out of memory. */
void *heap_allocate(struct request request);

/* The size of the block that a request gets, with the padding. */
size_t heap_block_bytes(size_t size, size_t alignment);

/* The block that an address points into. Its `start` has no tag. See chunk_block_around too. */
struct block heap_block_around(uintptr_t address);

/* Accepts a live block. It stays out of circulation until an audit that began after this call finds
 * no pointer to it. Returns whether the totals in `usage` have moved. */
bool heap_quarantine(struct block block);

/* Sends a new block's free down the slow path. It shows as watched until an audit releases it. */
void heap_watch(struct block block);

/* Whether a block of `block_size` would be kept for `size` bytes, or is too small or wasteful. */
static inline bool heap_size_suits(size_t block_size, size_t size)
{
    return size < block_size && size + GRANULE_BYTES >= block_size / 2;
}

/* A block that grows by little gets room to grow by half, so that realloc takes linear time. */
static inline size_t heap_size_with_headroom(size_t block_size, size_t size)
{
    enum { HEADROOM_FROM_BYTES = 256 };
    bool grows = size >= block_size && block_size >= HEADROOM_FROM_BYTES;
    return grows ? max_size(size, block_size + block_size / 2) : size;
}

/* Whether the block could have been allocated for `size` bytes: see check_size. */
bool heap_size_is_possible(struct block block, size_t size, bool exact);

/* Gives a live block room for `size` bytes. Returns its own address, or that of a new block with
 * its contents, in which case the caller frees the old one. NULL when out of memory. */
void *heap_resize(struct block block, size_t size, uintptr_t origin);

/* Fills in the statistics that describe the heap. */
void heap_describe(struct markus_stats *stats);

/* Gives back every free page. Returns the bytes. Locks: LOCK_AUDIT. */
size_t heap_trim(void);

/* Gives back the pages that nothing has needed since the last call, and those of dead spans if
 * the heap is `shrinking`. Locks: LOCK_AUDIT. */
void heap_purge_long_idle(bool shrinking);

/* Gives back the addresses of all that is free or dead. Locks: LOCK_AUDIT. */
void heap_unmap_all(void);

/* For fork. Visits the locks in the order of their ranks. */
void heap_for_each_lock(void (*action)(struct lock *));

#endif
