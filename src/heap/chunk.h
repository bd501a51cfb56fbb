/* A chunk is up to one berth of pages, cut into blocks of any size, one after the other. Its
 * entries lie apart from the blocks, and go with the pages when those move.
 *
 *   Invariant: a chunk leaves its berth only when its entries have shown every block to be dead.
 *
 * No count is trusted for that, since two frees of one block may race. An entry that is left over
 * from an earlier berth is dead, so none has to be cleared. A chunk's own fields are never
 * unmapped, so any thread may look at any of them. Locks: none held on entry. A chunk is its ring's
 * alone, and once abandoned LOCK_AUDIT's. */
#ifndef MARKUS_HEAP_CHUNK_H
#define MARKUS_HEAP_CHUNK_H

#include "heap/berth.h"
#include "heap/block.h"
#include "heap/lifetimes.h"
#include "heap/size_class.h"

/* One for each granule. That of a block's first has its state, its site and its length. */
typedef _Atomic uint32_t chunk_entry;

enum entry_state {
    ENTRY_DEAD,
    ENTRY_LIVE,
    ENTRY_WATCHED, /* live, and kept off the fast paths */
    ENTRY_CLAIMED, /* by a thread that is freeing it on the slow path */
};
enum {
    ENTRY_STATE = 3,
    ENTRY_SITE_SHIFT = 2,
    ENTRY_GAP = 1 << (ENTRY_SITE_SHIFT + SITE_BITS), /* dead, and not one block */
    ENTRY_LENGTH_SHIFT = ENTRY_SITE_SHIFT + SITE_BITS + 1,
};

ALWAYS_INLINE uint32_t entry_make(size_t size, unsigned flags)
{
    return (uint32_t)(size << (ENTRY_LENGTH_SHIFT - GRANULE_SHIFT)) + flags;
}

ALWAYS_INLINE size_t entry_bytes(uint32_t entry)
{
    return (size_t)(entry >> ENTRY_LENGTH_SHIFT) << GRANULE_SHIFT;
}

struct ring_chunk {
    _Atomic uintptr_t start;
    _Atomic size_t used_bytes;             /* once it is full */
    const _Atomic size_t *_Atomic cutting; /* until then, where its ring keeps that */
    size_t length;                         /* that has pages */
    size_t dead_bytes, dead_bytes_at_end;  /* of a full one, as far as they have been looked at */
    size_t dropped_bytes;                  /* of dead blocks, already counted as unmapped */
    bool thinned;                          /* it has lost some of its pages */
    bool unmapped;                         /* a spare one, but for the ends of its entries */
    _Atomic bool abandoned, untidy;
    struct ring_chunk *next_spare;
    OWN_LINE chunk_entry entries[BERTH_BYTES / GRANULE_BYTES];
};

/* The program has changed the protection or the mapping of a chunk's pages at some time. */
INTERNAL _Atomic bool chunks_tampered_with;

/* Has `length` bytes of fresh pages. NULL if it cannot be had, or too many are abandoned, or it
 * `must_be_huge` and is not. */
struct ring_chunk *chunk_open(size_t length, bool must_be_huge);

bool chunk_is_dead(struct ring_chunk *chunk);

/* Takes a dead chunk's pages to another berth, to be cut up again. */
bool chunk_move(struct ring_chunk *chunk);

/* Retires a chunk, or leaves it to its survivors with only their pages. Returns whether it has any.
 * With `lifetimes`, their sites are banned. */
bool chunk_give_up(struct ring_chunk *chunk, struct lifetimes *lifetimes);

/* For a new process, whose other threads may have been anywhere in a turn. */
void chunks_give_up_all_but(struct ring_chunk *const *kept, size_t count);

/* Drops the pages that hold no live block, though the owner may be cutting one more small one. */
void chunk_thin(struct ring_chunk *chunk);

/* Gives back what the survivors in abandoned chunks have left by dying. Locks: LOCK_AUDIT. */
void chunks_tidy(void);

/* Gives back the addresses of the spare chunks' entries. */
void chunks_unmap_spare(void);

/* The rest is for any thread. A freed block whose entry has gone starts at `address`, and has
 * size 0. */
struct block chunk_block_around(uintptr_t address);
void chunk_watch(struct block block);

/* Returns false, having done nothing, if the block is no longer live. */
bool chunk_free(struct block block);

#endif
