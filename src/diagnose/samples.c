#include "diagnose/samples.h"

#include "base/options.h"
#include "base/sys.h"
#include "diagnose/sites.h"
#include "diagnose/unwind.h"
#include "harden/checks.h"
#include "heap/heap.h"
#include "os/layout.h"
#include "os/protections.h"

/* The first sample has tables to map and to read, which a short process should be spared. */
enum { FIRST_GAP = 4096, MEAN_GAP = 512, SAMPLE_BITS = 8 };

/* On average. A few may come sooner, or what is allocated in one burst would never be sampled. */
#define LEAST_GAP_NS NS_PER_MS
enum { MOST_IN_A_BURST = 16 };

/* A newer sample takes the place of an older one. */
struct sample {
    _Atomic bool busy;
    struct site allocated, freed;
};

/* The addresses lie together, since each free of a large block looks at one. */
struct table {
    _Atomic uintptr_t blocks[1 << SAMPLE_BITS];
    struct sample samples[1 << SAMPLE_BITS];
};

THREAD_LOCAL int32_t slow_calls_until_sample = FIRST_GAP;

static struct sample *place_for(uintptr_t block)
{
    return &((struct table *)regions[REGION_SAMPLES].start)
                ->samples[block * GOLDEN_RATIO >> (64 - SAMPLE_BITS)];
}

static _Atomic uintptr_t *block_of(const struct sample *sample)
{
    struct table *table = (void *)regions[REGION_SAMPLES].start;
    return &table->blocks[sample - table->samples];
}

static bool try_lock(struct sample *sample)
{
    return !atomic_exchange_explicit(&sample->busy, true, memory_order_acquire);
}

static struct sample *lock_sample_of(struct block block)
{
    struct sample *sample = place_for(block.start);
    if (!(block.watched || block.large) || !load_acquire(&regions[REGION_SAMPLES].mapped) ||
        load_relaxed(block_of(sample)) != block.start || !try_lock(sample))
        return NULL;
    if (load_relaxed(block_of(sample)) == block.start)
        return sample;
    store_release(&sample->busy, false);
    return NULL;
}

/* A coroutine's stack may have gone since the last time. */
static void capture(struct site *site, const void *caller)
{
    unwind_distrust_stack();
    site_capture(site, caller);
}

void samples_take(const void *address, const void *caller)
{
    static THREAD_LOCAL uint64_t paid_until_ns;
    slow_calls_until_sample = INT32_MAX;
    /* Compiled checks would take their slow path at every access to a watched block. */
    if (option(stacks) != STACKS_SAMPLED || checks.sites || protects(tags) || protects(bounds))
        return;
    uint64_t now = now_ns();
    slow_calls_until_sample = (int32_t)(MEAN_GAP / 2 + (now ^ now >> 10) % MEAN_GAP);
    if (!address || paid_until_ns >= now + MOST_IN_A_BURST * LEAST_GAP_NS ||
        !region_grow(REGION_SAMPLES, sizeof(struct table)))
        return;
    paid_until_ns = max_size(paid_until_ns, now) + LEAST_GAP_NS;

    struct block block = heap_block_around((uintptr_t)address);
    struct sample *sample = place_for(block.start);
    if (!block.start || !try_lock(sample))
        return;
    store_relaxed(block_of(sample), block.start);
    sample->freed.depth = 0;
    capture(&sample->allocated, caller);
    heap_watch(block);
    store_release(&sample->busy, false);
}

void samples_note_free(struct block block, const void *caller)
{
    struct sample *sample = lock_sample_of(block);
    if (!sample)
        return;
    if (sample->freed.depth) /* that was an earlier large block at this address */
        store_relaxed(block_of(sample), 0);
    else
        capture(&sample->freed, caller);
    store_release(&sample->busy, false);
}

void samples_recall(struct block block, struct finding *finding)
{
    struct sample *sample = lock_sample_of(block);
    if (!sample)
        return;
    if ((block.state == SLOT_LIVE) == !sample->freed.depth) {
        site_to_trace(&sample->allocated, &finding->allocated);
        site_to_trace(&sample->freed, &finding->freed);
    }
    store_release(&sample->busy, false);
}
