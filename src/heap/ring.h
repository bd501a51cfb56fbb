/* A dead page needs an address, not memory. A thread cuts the blocks of its trusted sites from one
 * chunk, so that they die side by side. When that is full, the newest dead chunk moves to fresh
 * addresses, still warm and already wiped, and only the old addresses wait for an audit.
 * Locks: none held on entry. A ring is its thread's alone, unless that is shut out: see reclaim.h.
 */
#ifndef MARKUS_HEAP_RING_H
#define MARKUS_HEAP_RING_H

#include "heap/chunk.h"

enum { RING_CHUNKS = 4 };

/* Longer blocks would leave too much of a chunk unused. */
#define RING_MOST_BLOCK_BYTES (BERTH_BYTES / 2)

/* Starts as zeros. */
struct ring {
    /* The fast paths read only these. */
    const struct lifetimes *advice; /* NULL while the ring is closed */
    uintptr_t start;                /* of the present chunk */
    size_t length;                  /* 0 if there is none */
    chunk_entry *entries;
    _Atomic size_t used_bytes;
    size_t fast_bytes;  /* what the fast path may use */
    size_t freed_bytes; /* by this thread, in any chunk; only grows */

    size_t reported_used, reported_freed;
    struct lifetimes *lifetimes;
    struct ring_chunk *chunks[RING_CHUNKS]; /* the newest first */
    size_t filled_in[RING_CHUNKS];          /* turns */
    size_t count, turns, next_length;
    ptrdiff_t credit;
    bool has_turned; /* it or a row, since the caller last cleared this */

    /* The clock counts all that the thread allocates. */
    size_t clock, ordinary_bytes, window_ends, served_in_window, rests_until;
};

ALWAYS_INLINE void *ring_cut_at(struct ring *ring, size_t at, size_t size, struct birthplace site)
{
    store_relaxed(&ring->entries[at / GRANULE_BYTES],
                  entry_make(size, (site.index << ENTRY_SITE_SHIFT) + ENTRY_LIVE));
    store_release(&ring->used_bytes, at + size);
    if (!(ring->start + at))
        __builtin_unreachable();
    return (void *)(ring->start + at);
}

/* NULL if the site is not trusted, or the ring does not pay or cannot be had. */
void *ring_cut(struct ring *ring, struct birthplace site, size_t size, size_t alignment);

/* The thread has taken so many bytes from the ordinary heap, or loaded them to be taken. */
static inline void ring_note_ordinary(struct ring *ring, size_t bytes)
{
    ring->clock += bytes;
    ring->ordinary_bytes += bytes;
}

/* For a new block of the ordinary heap. Returns whether it is being watched: see lifetimes.h. */
bool ring_observe(struct ring *ring, struct birthplace site, uintptr_t block, size_t size);

/* Adds what the fast paths have allocated and freed to `usage`. */
void ring_report(struct ring *ring);

/* Gives up every chunk. What has been learnt stays. */
void ring_close(struct ring *ring);

/* Gives back all the pages that it can while the owner may be anywhere in a fast path. */
void ring_thin(struct ring *ring);

/* In a new process, gives up the chunks of all rings but this one. Their owners may have been
 * changing those rings, which are then simply forgotten. */
void ring_outlive_others(const struct ring *ring);
void ring_forget(struct ring *ring);

#endif
