/* What each thread keeps for itself: a span per size class, and a word of its free slots. */
#ifndef MARKUS_HEAP_CACHE_H
#define MARKUS_HEAP_CACHE_H

#include "heap/ring.h"
#include "heap/row.h"
#include "heap/segregation.h"
#include "heap/span.h"

#include <sys/types.h>

/* Only the owner writes to a cache, unless it is shut: see reclaim.h. Statistics read it without a
 * lock, and may be a little off. */
struct cache {
    struct bin bins[BIN_COUNT];
    size_t bytes_until_report;
    size_t fast_limit;  /* that of `classes`, or 0 while the cache is shut */
    size_t wanted_byte; /* the last of the latest request */
    pid_t process, thread;
    struct ring ring;
    _Atomic bool shut, refilling, active;
    unsigned refilled_bin;
    unsigned visits_at_rest;   /* guarded by LOCK_CACHES */
    uint64_t audits_when_shut; /* likewise */
    size_t report_bytes;       /* what bytes_until_report began as */
    size_t unreported_allocated;
    size_t prefetched_bytes; /* slots up to this size are fetched when they are loaded */
    struct cache *next;      /* in a ring, guarded by LOCK_CACHES */
    struct rows rows;
    struct span *spans[BIN_COUNT];
    uint64_t loaded[BIN_COUNT]; /* what free_slots began as */
    uint8_t generosity[BIN_COUNT];
    bool in_use[BIN_COUNT];
    uint64_t audits_when_tidied;
};

/* Never NULL: at first it is a shared, empty cache that sends every call to the slow path. */
INTERNAL THREAD_LOCAL struct cache *my_cache;

/* Must come before any look at a bin, but for one that cache_refill has just returned. */
ALWAYS_INLINE struct cache *cache_announce(size_t wanted_byte)
{
    struct cache *cache = my_cache;
    if (likely(cache->thread)) /* or threads that have none would all write to the shared one */
        cache->wanted_byte = wanted_byte;
    atomic_signal_fence(memory_order_seq_cst);
    return cache;
}

/* For fast paths other than the plain heap's. The bin that can serve at once, or NULL. */
ALWAYS_INLINE struct bin *cache_ready_bin(size_t wanted_byte)
{
    struct cache *cache = cache_announce(wanted_byte);
    unsigned number = classes.of_last_byte[wanted_byte >> GRANULE_SHIFT];
    struct bin *bin = &cache->bins[number];
    return likely(!load_relaxed(&cache->shut) && bin->free_slots) ? bin : context_ready_bin(number);
}

/* Puts free slots in one of the caller's bins. NULL when out of memory. */
struct bin *cache_refill(unsigned bin);

/* For a bin that is not one of the fixed ones. Loads those of a group's slots that are free and
 * `among` the given, and returns whether there were any; or gives up the slots that it has. */
bool cache_load(struct bin *bin, struct span *span, unsigned group, uint64_t among);
void cache_unload(struct bin *bin);

/* ring_cut and ring_observe, for the caller's ring. */
void *cache_cut(struct birthplace site, size_t size, size_t alignment);
bool cache_observe(struct birthplace site, uintptr_t block, size_t size, bool large);

/* rows_take, rows_keep and rows_close, for the caller's rows. */
void *cache_take_large(size_t size, bool zeroed);
bool cache_keep_large(struct extent *block);
void cache_close_rows(void); /* does nothing in a signal handler that has interrupted the others */

/* Counts a free. Returns whether the shared total has moved. */
bool cache_count_free(size_t size);
bool cache_count_free_in_chunk(size_t size);

/* Adds what the caller has allocated and freed to the shared totals. */
void cache_report(void);

/* Gives up the caller's spans. The cache stays usable, and is reused once the thread has gone. */
void cache_flush(void);

/* Adds what threads have not reported, and takes off the slots that wait in their bins. */
void caches_correct_totals(size_t *allocated, size_t *freed);

/* In a new process, takes back the caches of the threads that were left behind. */
void caches_adopt_after_fork(void);

/* Gives up all spans but those of two bins, thins the ring, and closes the rows. Bin 0 has none. */
void cache_give_up_spans(struct cache *cache, unsigned spared, unsigned also_spared);

INTERNAL struct lock caches_lock;
INTERNAL struct cache *caches_ring;

#endif
