#include "heap/cache.h"

#include "base/sys.h"
#include "heap/pool.h"
#include "heap/segregation.h"
#include "os/arena.h"

#include <string.h>

/* A thread may allocate after its last destructor, so a cache is reused only once its thread is
 * gone. Each new thread looks at this many, which keeps the orphans to a small share. */
enum { CACHES_PROBED = 4 };

enum { MOST_PREFETCHED_BYTES = 512 };
#define PREFETCH_FROM_HEAP_BYTES (16 * MIB)

static struct cache no_cache;
THREAD_LOCAL struct cache *my_cache = &no_cache;

struct lock caches_lock = LOCK_OF_RANK(LOCK_CACHES);
static struct cache *ring;

static void report_totals(struct cache *cache)
{
    add_relaxed(&usage.allocated, cache->unreported_allocated);
    add_relaxed(&usage.freed_resident, REPORT_INTERVAL_BYTES - cache->bytes_until_report);
    cache->unreported_allocated = 0;
    cache->bytes_until_report = REPORT_INTERVAL_BYTES;
}

static void flush(struct cache *cache)
{
    for (size_t bin = 0; bin < BIN_COUNT; bin++) {
        struct span *span = cache->spans[bin];
        if (!span)
            continue;
        cache->unreported_allocated -= bytes_in_bin(&cache->bins[bin]);
        cache->bins[bin].free_slots = 0;
        cache->spans[bin] = NULL;
        cache->generosity[bin] = 0;
        pool_give_up(span);
    }
    report_totals(cache);
}

static struct cache *find_orphan(pid_t process, pid_t thread)
{
    for (int probed = 0; ring && probed < CACHES_PROBED; probed++) {
        ring = ring->next;
        if (ring->process == process &&
            (!ring->thread || ring->thread == thread || sys_thread_is_gone(process, ring->thread)))
            return ring;
    }
    return NULL;
}

static struct cache *new_cache(void)
{
    struct cache *cache = arena_allocate(&heap_arena, sizeof *cache);
    if (!cache)
        return NULL;
    memset(cache, 0, sizeof *cache);
    cache->bytes_until_report = REPORT_INTERVAL_BYTES;
    cache->next = ring ? ring->next : cache;
    if (ring)
        ring->next = cache;
    return ring = cache;
}

static COLD bool attach_slow(void)
{
    pid_t process = sys_getpid(), thread = sys_gettid();
    lock_acquire(&caches_lock);
    struct cache *cache = find_orphan(process, thread);
    if (cache || (cache = new_cache())) {
        cache->process = process;
        cache->thread = thread;
        my_cache = cache;
    }
    lock_release(&caches_lock);
    return cache;
}

static bool attach(void)
{
    return likely(my_cache != &no_cache) || attach_slow();
}

ALWAYS_INLINE bool load_slots(struct cache *cache, struct bin *bin, struct span *span,
                              unsigned group, uint64_t among)
{
    uint64_t free_slots = span_slots_in(span, group, SLOT_FREE) & among;
    if (!free_slots)
        return false;
    atomic_thread_fence(memory_order_acquire); /* pairs with the release of the slots */
    span_mend_fences(span);
    span_note_taken(span, group, free_slots);
    *bin = (struct bin){free_slots, span_slot_start(span, (size_t)group * GROUP_SLOTS),
                        &span->states[group * GROUP_SLOTS], span->slot_bytes, group};
    cache->unreported_allocated += bytes_in_bin(bin);

    /* In a large heap, a slot leaves the processor's caches while it is in quarantine. */
    if (bin->slot_bytes <= MOST_PREFETCHED_BYTES &&
        load_relaxed(&span_zone.top) >= PREFETCH_FROM_HEAP_BYTES)
        slots_prefetch(bin->start, bin->slot_bytes, free_slots, MOST_PREFETCHED_BYTES);
    return true;
}

static bool load_group(struct cache *cache, struct bin *bin, struct span *span, unsigned first)
{
    for (unsigned group = first; group < span->groups; group++)
        if (load_slots(cache, bin, span, group, UINT64_MAX))
            return true;
    return false;
}

static void report_allocated(struct cache *cache)
{
    if ((ptrdiff_t)cache->unreported_allocated >= (ptrdiff_t)REPORT_INTERVAL_BYTES) {
        add_relaxed(&usage.allocated, cache->unreported_allocated);
        cache->unreported_allocated = 0;
    }
}

bool cache_load(struct bin *bin, struct span *span, unsigned group, uint64_t among)
{
    report_allocated(my_cache);
    return load_slots(my_cache, bin, span, group, among);
}

void cache_unload(struct bin *bin)
{
    my_cache->unreported_allocated -= bytes_in_bin(bin);
    bin->free_slots = 0;
}

static NOINLINE struct span *replace_span(struct cache *cache, unsigned bin)
{
    report_allocated(cache);
    /* A fork at any point must not find a span both here and in the pool. */
    struct span *old = cache->spans[bin];
    cache->spans[bin] = NULL;
    struct span *span = pool_exchange(bin, old);
    if (!span) {
        span = span_create(bin, cache->generosity[bin]);
        cache->generosity[bin] += cache->generosity[bin] < MOST_GENEROSITY;
    }
    return cache->spans[bin] = span;
}

struct bin *cache_refill(unsigned bin)
{
    if (!attach())
        return NULL;
    if (unlikely(segregation))
        return segregation->refill(bin);
    struct cache *cache = my_cache;
    struct bin *slots = &cache->bins[bin];
    struct span *span = cache->spans[bin];
    if (slots->free_slots || (span && load_group(cache, slots, span, slots->group + 1)))
        return slots;
    span = replace_span(cache, bin);
    return span && load_group(cache, slots, span, 0) ? slots : NULL;
}

bool cache_count_free(size_t size)
{
    struct cache *cache = attach() ? my_cache : NULL;
    if (cache && cache->bytes_until_report >= size) {
        cache->bytes_until_report -= size;
        return false;
    }
    if (cache)
        report_totals(cache);
    add_relaxed(&usage.freed_resident, size);
    return true;
}

void cache_flush(void)
{
    if (my_cache != &no_cache)
        flush(my_cache);
}

__attribute__((no_sanitize("thread"))) void caches_correct_totals(size_t *allocated, size_t *freed)
{
    /* _exit reports from signal handlers and raw forks, where the lock may never come free. */
    if (lock_any_held() || !lock_acquire_within(&caches_lock, NS_PER_S))
        return;
    for (struct cache *cache = ring; cache; cache = cache->next == ring ? NULL : cache->next) {
        *allocated += cache->unreported_allocated;
        *freed += REPORT_INTERVAL_BYTES - cache->bytes_until_report;
        for (size_t bin = 0; bin < BIN_COUNT; bin++)
            *allocated -= bytes_in_bin(&cache->bins[bin]);
    }
    lock_release(&caches_lock);
}

void caches_adopt_after_fork(void)
{
    pid_t process = sys_getpid();
    lock_acquire(&caches_lock);
    for (struct cache *cache = ring; cache; cache = cache->next == ring ? NULL : cache->next) {
        if (cache != my_cache)
            flush(cache);
        cache->process = process;
        cache->thread = cache == my_cache ? process : 0;
    }
    lock_release(&caches_lock);
}
