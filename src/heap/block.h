/* What is asked of the heap, and what it says of a block. */
#ifndef MARKUS_HEAP_BLOCK_H
#define MARKUS_HEAP_BLOCK_H

#include "base/base.h"

/* Each step has one writer, so a byte store is enough: the span's owner makes a free slot live, the
 * thread that frees it quarantines it, and an audit makes it free. A slot that is not live holds
 * zeros, apart from stale writes and on_free=keep. */
enum slot_state { SLOT_FREE, SLOT_LIVE, SLOT_QUARANTINED, SLOT_ABSENT };
typedef _Atomic uint8_t slot_byte; /* an enum slot_state */

/* Added to a live or a quarantined slot's state, it keeps the block off the fast paths. */
enum { SLOT_WATCHED = 0x80 };

/* Blocks of different pools never share a span. */
enum pool_id { POOL_ORDINARY, POOL_POINTER_FREE, POOL_COUNT };

struct request {
    size_t size;
    size_t alignment; /* a power of two */
    enum pool_id pool;
    bool zeroed;
    uintptr_t origin; /* see lifetimes.h; 0 keeps the block out of the ring */
};

/* A block in any state, or the place for one. */
struct block {
    uintptr_t start; /* 0 if the address is in no block */
    size_t size;     /* with the padding */
    enum slot_state state;
    enum pool_id pool;
    bool large;
    bool reused;  /* for a large block: its pages have served another */
    bool watched; /* for a block that is not large: see heap_watch */
    bool in_chunk;
    void *record; /* the state byte, the descriptor of a large block, or the chunk */
};

/* The slots that a thread hands out next: one group of a span that it owns. */
struct bin {
    uint64_t free_slots;
    uintptr_t start;
    slot_byte *states;
    uint32_t slot_bytes, group;
};

static inline size_t bytes_in_bin(const struct bin *bin)
{
    return (size_t)count_bits(bin->free_slots) * bin->slot_bytes;
}

#endif
