#include "runtime/pools.h"

#include "base/stats.h"
#include "os/arena.h"
#include "os/pages.h"
#include "runtime/plots.h"

#include <errno.h>
#include <pthread.h>
#include <string.h>

/* Recursion that the compiler cannot see makes contexts without end. Past the limit, a thread's new
 * ones share a few by hash. */
enum { MOST_CONTEXTS = 16384, SHARED_CONTEXTS_LOG2 = 8 };
#define FIRST_SHARED_CONTEXT 0xffffffffffffff00

enum { FIRST_BUCKETS_LOG2 = 6, GROWTH_LOG2 = 2, BUCKETS_PER_ENTRY = 8 };

/* A new thread looks at this many estates for one that it can inherit. */
enum { ESTATES_PROBED = 64 };

/* A context's own entry in the table, beside those of its pools. */
enum { NUMBER_OF_CONTEXT = BIN_COUNT };
struct context {
    struct context_bin entry; /* whose bin serves the first block */
    struct keeper *keeper;    /* of its large blocks, or NULL */
};

/* The pools of one thread, which outlive it. */
struct estate {
    struct context_table table;
    size_t entries, contexts;
    struct pool *_Atomic newest_pool;
    struct estate *next; /* in a ring, guarded by plots_lock */
    const void *routine;

    /* Robust, and held by the thread. The kernel thus tells us of its death, after its last
     * destructor and before pthread_join returns. In a child, the estates of the threads that were
     * left behind stay held, which is as well: they may be half changed. */
    pthread_mutex_t tenancy;

    struct quarry quarries[BIN_COUNT];
};

THREAD_LOCAL const void *my_start_routine;
static struct estate *estates;

static void *allocate_zeroed(size_t size)
{
    void *memory = arena_allocate(&heap_arena, size);
    return memory ? memset(memory, 0, size) : NULL;
}

static size_t bucket_count(unsigned shift)
{
    return (size_t)1 << (64 - shift);
}

static void link_entry(struct context_table *table, struct context_bin *entry)
{
    struct context_bin **place = context_bucket(table, entry->context, entry->number);
    entry->next = *place;
    *place = entry;
}

/* If there is no memory for more buckets, the chains just get longer. */
static void grow_table(struct context_table *table)
{
    struct context_table old = *table, grown = {.shift = old.shift - GROWTH_LOG2};
    if (!(grown.buckets = allocate_zeroed(bucket_count(grown.shift) * sizeof *grown.buckets)))
        return;
    for (size_t i = 0; i < bucket_count(old.shift); i++)
        for (struct context_bin *each = old.buckets[i], *next; each; each = next) {
            next = each->next;
            link_entry(&grown, each);
        }
    *table = grown;
    arena_free(&heap_arena, old.buckets, bucket_count(old.shift) * sizeof *old.buckets);
}

/* Returns `size` zeroed bytes that begin with the entry, or NULL. */
static void *add_entry(struct estate *estate, uint64_t context, unsigned number, size_t size)
{
    struct context_bin *entry = allocate_zeroed(size);
    if (!entry)
        return NULL;
    if (++estate->entries * BUCKETS_PER_ENTRY > bucket_count(estate->table.shift))
        grow_table(&estate->table);
    entry->context = context;
    entry->number = number;
    link_entry(&estate->table, entry);
    return entry;
}

static struct estate *inherit_estate(void)
{
    struct estate *found = NULL;
    lock_acquire(&plots_lock);
    const struct estate *start = estates;
    for (int probed = 0; estates && !found && probed < ESTATES_PROBED; probed++) {
        estates = estates->next;
        if (estates->routine == my_start_routine &&
            pthread_mutex_trylock(&estates->tenancy) == EOWNERDEAD)
            found = estates;
        if (estates == start)
            break;
    }
    lock_release(&plots_lock);
    if (found)
        pthread_mutex_consistent(&found->tenancy);
    return found;
}

static struct estate *new_estate(void)
{
    struct context_table table = {.shift = 64 - FIRST_BUCKETS_LOG2};
    table.buckets = allocate_zeroed(bucket_count(table.shift) * sizeof *table.buckets);
    struct estate *estate = table.buckets ? allocate_zeroed(sizeof *estate) : NULL;
    if (!estate)
        return NULL;
    estate->table = table;
    estate->routine = my_start_routine;

    pthread_mutexattr_t robust;
    pthread_mutexattr_init(&robust);
    pthread_mutexattr_setrobust(&robust, PTHREAD_MUTEX_ROBUST);
    pthread_mutex_init(&estate->tenancy, &robust);
    pthread_mutex_lock(&estate->tenancy);

    lock_acquire(&plots_lock);
    estate->next = estates ? estates->next : estate;
    if (estates)
        estates->next = estate;
    estates = estate;
    lock_release(&plots_lock);
    return estate;
}

/* NULL when out of memory. */
static struct estate *my_estate(void)
{
    if (unlikely(!my_context_table)) {
        struct estate *estate = inherit_estate();
        my_context_table = (struct context_table *)(estate ? estate : new_estate());
    }
    return (struct estate *)my_context_table;
}

/* The caller's context, or the shared one that stands in for it. NULL when out of memory. */
static struct context *my_context(struct estate *estate)
{
    uint64_t word = markus_rt_context;
    void *context = context_find(&estate->table, word, NUMBER_OF_CONTEXT);
    if (context)
        return context;
    if (estate->contexts < MOST_CONTEXTS) {
        context = add_entry(estate, word, NUMBER_OF_CONTEXT, sizeof(struct context));
        estate->contexts += context != NULL;
        stat_add(contexts, context != NULL);
        return context;
    }
    word = FIRST_SHARED_CONTEXT + context_hash(word, 0, 64 - SHARED_CONTEXTS_LOG2);
    context = context_find(&estate->table, word, NUMBER_OF_CONTEXT);
    if (!context && (context = add_entry(estate, word, NUMBER_OF_CONTEXT, sizeof(struct context))))
        stat_add(shared_contexts, 1);
    return context;
}

static struct pool *open_pool(struct estate *estate, uint64_t context, unsigned number)
{
    struct pool *pool = add_entry(estate, context, number, sizeof *pool);
    if (!pool)
        return NULL;
    pool->older = load_relaxed(&estate->newest_pool);
    store_release(&estate->newest_pool, pool);
    stat_add(context_pools, 1);
    return pool;
}

static struct bin *refill(unsigned number)
{
    struct estate *estate = my_estate();
    if (!estate)
        return NULL;
    struct quarry *quarry = &estate->quarries[number];
    struct pool *pool = (struct pool *)context_find(&estate->table, markus_rt_context, number);
    if (!pool) {
        struct context *context = my_context(estate);
        if (!context)
            return NULL;
        /* Many contexts allocate only once, and need no pool. A block of a page or more gets one
         * all the same, so that its pages can go back. */
        struct bin *first = &context->entry.bin;
        if (!first->slot_bytes && class_bytes[number % CLASS_COUNT] < page_bytes)
            return plots_spend_slot(first, number, quarry) ? first : NULL;
        pool = (struct pool *)context_find(&estate->table, context->entry.context, number);
        if (!pool && !(pool = open_pool(estate, context->entry.context, number)))
            return NULL;
    }
    return pool->entry.bin.free_slots || plots_refill(pool, quarry) ? &pool->entry.bin : NULL;
}

static struct keeper *keeper_of_large(void)
{
    struct estate *estate = my_estate();
    struct context *context = estate ? my_context(estate) : NULL;
    if (context && !context->keeper && (context->keeper = allocate_zeroed(sizeof *context->keeper)))
        stat_add(context_pools, 1);
    return context ? context->keeper : NULL;
}

/* Reads the bins of running threads, and so may be a little off. */
__attribute__((no_sanitize("thread"))) static size_t bytes_in_bins(void)
{
    size_t bytes = 0;
    /* _exit reports from signal handlers and raw forks, where the lock may never come free. */
    if (lock_any_held() || !lock_acquire_within(&plots_lock, NS_PER_S))
        return 0;
    for (struct estate *each = estates; each; each = each->next == estates ? NULL : each->next)
        for (struct pool *pool = load_acquire(&each->newest_pool); pool; pool = pool->older)
            bytes += bytes_in_bin(&pool->entry.bin);
    lock_release(&plots_lock);
    return bytes;
}

void context_pools_start(void)
{
    static const struct segregation by_context = {
        refill, keeper_of_large, plots_make_room, plots_purge, bytes_in_bins, &plots_lock,
    };
    segregation = &by_context;
}
