#include "heap/cache.h"

#include "base/stats.h"
#include "base/sys.h"
#include "heap/segregation.h"
#include "heap/shelf.h"
#include "os/arena.h"

/* A thread may allocate after its last destructor, so a cache is reused only once its thread is
 * gone. Each new thread looks at this many, which keeps the orphans to a small share. */
enum { CACHES_PROBED = 4 };

enum { MOST_PREFETCHED_BYTES = 512 };
#define PREFETCH_FROM_HEAP_BYTES (2 * MIB) /* more than a core's own caches hold */

/* What a bin has loaded cannot be taken back from a thread that has gone to sleep. */
#define MOST_LOADED_BYTES (32 * KIB)

static struct cache no_cache;
THREAD_LOCAL struct cache *my_cache = &no_cache;

struct lock caches_lock = LOCK_OF_RANK(LOCK_CACHES);
struct cache *caches_ring;

static void report_totals(struct cache *cache, size_t also_freed)
{
    if (cache->unreported_allocated)
        add_relaxed(&usage.allocated, cache->unreported_allocated);
    usage_count_freed(cache->report_bytes - cache->bytes_until_report + also_freed);
    cache->unreported_allocated = 0;
    cache->bytes_until_report = cache->report_bytes = load_relaxed(&allowance.report_bytes);
}

static void give_up_span(struct cache *cache, unsigned bin)
{
    struct span *span = cache->spans[bin];
    if (!span)
        return;
    cache->unreported_allocated -= bytes_in_bin(&cache->bins[bin]);
    cache->bins[bin].free_slots = 0;
    cache->spans[bin] = NULL;
    cache->generosity[bin] = 0;
    shelf_give_up(span);
}

void cache_give_up_spans(struct cache *cache, unsigned spared, unsigned also_spared)
{
    for (unsigned bin = 0; bin < BIN_COUNT; bin++)
        if (bin != spared && bin != also_spared)
            give_up_span(cache, bin);
    ring_thin(&cache->ring);
    rows_close(&cache->rows);
    add_relaxed(&usage.allocated, cache->unreported_allocated);
    cache->unreported_allocated = 0;
}

static COLD void reopen(struct cache *cache)
{
    lock_acquire(&caches_lock);
    store_relaxed(&cache->shut, false);
    cache->fast_limit = classes.fast_limit;
    lock_release(&caches_lock);
}

/* Whatever the owner does to its cache, beyond the fast paths, lies between these two. */
static struct cache *enter(void)
{
    struct cache *cache = my_cache;
    store_relaxed(&cache->refilling, true);
    store_relaxed(&cache->active, true);
    atomic_signal_fence(memory_order_seq_cst);
    if (unlikely(load_relaxed(&cache->shut)))
        reopen(cache);
    return cache;
}

static void leave(struct cache *cache)
{
    store_release(&cache->refilling, false);
}

static struct cache *find_orphan(pid_t process, pid_t thread)
{
    for (int probed = 0; caches_ring && probed < CACHES_PROBED; probed++) {
        caches_ring = caches_ring->next;
        if (caches_ring->process == process &&
            (!caches_ring->thread || caches_ring->thread == thread ||
             sys_thread_is_gone(process, caches_ring->thread)))
            return caches_ring;
    }
    return NULL;
}

static struct cache *new_cache(void)
{
    struct cache *cache = arena_allocate_zeroed(&heap_arena, sizeof *cache);
    if (!cache)
        return NULL;
    cache->bytes_until_report = cache->report_bytes = load_relaxed(&allowance.report_bytes);
    cache->next = caches_ring ? caches_ring->next : cache;
    if (caches_ring)
        caches_ring->next = cache;
    return caches_ring = cache;
}

static COLD bool attach_slow(void)
{
    pid_t process = sys_getpid(), thread = sys_gettid();
    lock_acquire(&caches_lock);
    struct cache *cache = find_orphan(process, thread);
    if (cache || (cache = new_cache())) {
        cache->process = process;
        cache->thread = thread;
        store_relaxed(&cache->shut, false);
        cache->fast_limit = classes.fast_limit;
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
    size_t loaded_bytes = bytes_in_bin(bin);
    cache->unreported_allocated += loaded_bytes;
    ring_note_ordinary(&cache->ring, loaded_bytes);

    /* In a large heap, a slot leaves the processor's caches while it is in quarantine. */
    if (bin->slot_bytes <= cache->prefetched_bytes)
        slots_prefetch(bin->start, bin->slot_bytes, free_slots, MOST_PREFETCHED_BYTES);
    return true;
}

static bool load_group(struct cache *cache, unsigned bin, struct span *span, unsigned first)
{
    for (unsigned group = first; group < span->groups; group++) {
        uint64_t beyond = 0;
        if (span->slot_bytes > MOST_LOADED_BYTES / GROUP_SLOTS) {
            beyond = span_slots_in(span, group, SLOT_FREE);
            for (size_t bytes = 0; beyond && bytes < MOST_LOADED_BYTES; bytes += span->slot_bytes)
                beyond &= beyond - 1;
        }
        if (load_slots(cache, &cache->bins[bin], span, group, (beyond & -beyond) - 1)) {
            cache->loaded[bin] = cache->bins[bin].free_slots;
            return true;
        }
    }
    return false;
}

static void report_allocated(struct cache *cache)
{
    if ((ptrdiff_t)cache->unreported_allocated >= (ptrdiff_t)cache->report_bytes) {
        add_relaxed(&usage.allocated, cache->unreported_allocated);
        cache->unreported_allocated = 0;
        cache->prefetched_bytes =
            usage_heap_bytes() >= PREFETCH_FROM_HEAP_BYTES ? MOST_PREFETCHED_BYTES : 0;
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

/* A span cannot be swept while it has an owner. So a thread keeps only those of the bins that it
 * has refilled since it last looked, which it does once for each audit. */
static void give_up_unused_spans(struct cache *cache)
{
    if (cache->audits_when_tidied == stat_get(audits))
        return;
    cache->audits_when_tidied = stat_get(audits);
    for (unsigned bin = 0; bin < BIN_COUNT; bin++) {
        if (!cache->in_use[bin])
            give_up_span(cache, bin);
        cache->in_use[bin] = false;
    }
}

static NOINLINE struct span *replace_span(struct cache *cache, unsigned bin)
{
    report_allocated(cache);
    give_up_unused_spans(cache);
    /* A fork at any point must not find a span both here and on the shelf. */
    struct span *old = cache->spans[bin];
    cache->spans[bin] = NULL;
    struct span *span = shelf_exchange(bin, old);
    if (!span) {
        span = span_create(bin, cache->generosity[bin]);
        cache->generosity[bin] += cache->generosity[bin] < MOST_GENEROSITY;
    }
    return cache->spans[bin] = span;
}

static struct bin *refill(struct cache *cache, unsigned bin)
{
    struct bin *slots = &cache->bins[bin];
    struct span *span = cache->spans[bin];
    cache->refilled_bin = bin;
    cache->in_use[bin] = true;
    if (slots->free_slots || (span && load_group(cache, bin, span, slots->group)))
        return slots;
    span = replace_span(cache, bin);
    return span && load_group(cache, bin, span, 0) ? slots : NULL;
}

struct bin *cache_refill(unsigned bin)
{
    if (!attach())
        return NULL;
    struct cache *cache = enter();
    struct bin *slots = unlikely(segregation) ? segregation->refill(bin) : refill(cache, bin);
    leave(cache);
    return slots;
}

void *cache_cut(struct birthplace site, size_t size, size_t alignment)
{
    if (!my_cache->ring.advice)
        return NULL;
    struct cache *cache = enter();
    void *block = ring_cut(&cache->ring, site, size, alignment);
    leave(cache);
    return block;
}

bool cache_observe(struct birthplace site, uintptr_t block, size_t size, bool large)
{
    if (!attach())
        return false;
    struct cache *cache = enter();
    ring_note_ordinary(&cache->ring, large ? size : 0);
    bool watched = ring_observe(&cache->ring, site, block, size);
    leave(cache);
    return watched;
}

void *cache_take_large(size_t size, bool zeroed)
{
    if (!attach())
        return NULL;
    struct cache *cache = enter();
    const struct extent *block = rows_take(&cache->rows, size, zeroed, &cache->ring.has_turned);
    cache->unreported_allocated += block ? block->size : 0;
    report_allocated(cache);
    leave(cache);
    return block ? (void *)block->start : NULL;
}

bool cache_keep_large(struct extent *block)
{
    if (my_cache == &no_cache)
        return false;
    struct cache *cache = enter();
    bool kept = rows_keep(&cache->rows, block);
    leave(cache);
    return kept;
}

void cache_close_rows(void)
{
    if (my_cache != &no_cache && !load_relaxed(&my_cache->refilling)) {
        rows_close(&enter()->rows);
        leave(my_cache);
    }
}

bool cache_count_free_in_chunk(size_t size)
{
    if (!attach()) {
        add_relaxed(&usage.freed_unmapped, size);
        return true;
    }
    struct cache *cache = enter();
    cache->ring.freed_bytes += size;
    bool due = cache->ring.freed_bytes - cache->ring.reported_freed >= cache->report_bytes;
    if (due)
        ring_report(&cache->ring);
    leave(cache);
    return due;
}

bool cache_count_free(size_t size)
{
    struct cache *cache = attach() ? my_cache : NULL;
    if (cache && cache->bytes_until_report >= size) {
        cache->bytes_until_report -= size;
        return false;
    }
    if (cache) {
        report_totals(enter(), size);
        leave(cache);
    } else {
        usage_count_freed(size);
    }
    return true;
}

void cache_report(void)
{
    if (my_cache == &no_cache)
        return;
    struct cache *cache = enter();
    ring_report(&cache->ring);
    report_totals(cache, 0);
    leave(cache);
}

void cache_flush(void)
{
    if (my_cache == &no_cache)
        return;
    struct cache *cache = enter();
    ring_close(&cache->ring);
    cache_give_up_spans(cache, 0, 0);
    report_totals(cache, 0);
    leave(cache);
}

__attribute__((no_sanitize("thread"))) void caches_correct_totals(size_t *allocated, size_t *freed)
{
    /* _exit reports from signal handlers and raw forks, where the lock may never come free. */
    if (lock_any_held() || !lock_acquire_within(&caches_lock, NS_PER_S))
        return;
    for (struct cache *cache = caches_ring; cache;
         cache = cache->next == caches_ring ? NULL : cache->next) {
        *allocated +=
            cache->unreported_allocated + cache->ring.used_bytes - cache->ring.reported_used;
        *freed += cache->ring.freed_bytes - cache->ring.reported_freed;
        *freed += cache->report_bytes - cache->bytes_until_report;
        for (size_t bin = 0; bin < BIN_COUNT; bin++)
            *allocated -= bytes_in_bin(&cache->bins[bin]);
    }
    lock_release(&caches_lock);
}

void caches_adopt_after_fork(void)
{
    pid_t process = sys_getpid();
    lock_acquire(&caches_lock);
    if (!load_relaxed(&my_cache->refilling)) /* or a handler that forked may have been in a turn */
        ring_outlive_others(&my_cache->ring);
    for (struct cache *cache = caches_ring; cache;
         cache = cache->next == caches_ring ? NULL : cache->next) {
        if (cache != my_cache) {
            if (atomic_exchange(&cache->refilling, false)) /* they may be half changed */
                cache->rows = (struct rows){0};
            ring_forget(&cache->ring);
            cache_give_up_spans(cache, 0, 0);
            report_totals(cache, 0);
        }
        cache->process = process;
        cache->thread = cache == my_cache ? process : 0;
    }
    lock_release(&caches_lock);
}
