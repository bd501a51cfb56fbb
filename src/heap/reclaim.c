#include "heap/reclaim.h"

#include "base/stats.h"
#include "base/sys.h"
#include "heap/cache.h"
#include "heap/shelf.h"
#include "os/sandbox.h"
#include "os/work.h"

#include <linux/membarrier.h>

/* Has every thread of the process pass a memory barrier. False if the kernel may not be asked. */
static bool fence_all_threads(void)
{
    if (!sandbox_allows(EXTRA_BARRIER))
        return false;
    long error = sys(membarrier, MEMBARRIER_CMD_PRIVATE_EXPEDITED);
    if (error == -EPERM && !sys(membarrier, MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED))
        error = sys(membarrier, MEMBARRIER_CMD_PRIVATE_EXPEDITED);
    return !error;
}

/* All but the slots that were last loaded, one of which the thread may be taking. */
static size_t purge_around_bin(struct cache *cache, unsigned bin)
{
    struct span *span = cache->spans[bin];
    uint64_t loaded = cache->loaded[bin];
    if (!span || !loaded)
        return 0;
    size_t group = (size_t)cache->bins[bin].group * GROUP_SLOTS;
    return shelf_purge_slots(span, 0, group + lowest_bit(loaded)) +
           shelf_purge_slots(span, group + floor_log2(loaded) + 1, span->slots);
}

/* ThreadSanitizer knows no barrier of this kind. Locks: LOCK_CACHES. */
__attribute__((no_sanitize("thread"))) static bool shut(struct cache *cache, unsigned spared[2])
{
    if (!atomic_exchange(&cache->shut, true))
        cache->audits_when_shut = stat_get(audits);
    *(volatile size_t *)&cache->fast_limit = 0;
    atomic_thread_fence(memory_order_seq_cst);
    if (stat_get(audits) == cache->audits_when_shut && !fence_all_threads())
        return false;
    if (load_acquire(&cache->refilling))
        return false;
    size_t wanted = *(volatile size_t *)&cache->wanted_byte;
    fence_all_threads(); /* AArch64 may show an announcement before the stores that preceded it */
    spared[0] = wanted < SMALL_MAX_BYTES ? classes.of_last_byte[wanted >> GRANULE_SHIFT] : 0;
    spared[1] = cache->refilled_bin;
    return true;
}

size_t reclaim_caches(bool all)
{
    size_t purged = 0;
    pid_t process = sys_getpid();
    lock_acquire(&caches_lock);
    for (struct cache *first = caches_ring, *cache = first; cache;) {
        bool resting = !atomic_exchange_explicit(&cache->active, false, memory_order_relaxed);
        unsigned spared[2];
        cache->visits_at_rest = resting ? cache->visits_at_rest + 1 : 0;

        /* Audits go on releasing slots of the spared spans, so come back, but ever less often. */
        bool due = resting && !(cache->visits_at_rest & (cache->visits_at_rest - 1));
        if ((all || due) && cache != my_cache && cache->process == process && cache->thread &&
            shut(cache, spared)) {
            cache_give_up_spans(cache, spared[0], spared[1]);
            purged += purge_around_bin(cache, spared[0]);
            purged += spared[0] == spared[1] ? 0 : purge_around_bin(cache, spared[1]);
        }
        lock_release(&caches_lock);
        bool going_on = work_step();
        lock_acquire(&caches_lock);
        cache = going_on && cache->next != first ? cache->next : NULL;
    }
    lock_release(&caches_lock);
    stat_add(bytes_purged, purged);
    return purged;
}
