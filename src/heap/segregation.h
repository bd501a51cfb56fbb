/* With --protect=pools, the runtime keeps every address with the context that first had it. The
 * fixed bins then stay empty, and each thread finds its bins in a table. */
#ifndef MARKUS_HEAP_SEGREGATION_H
#define MARKUS_HEAP_SEGREGATION_H

#include "heap/block.h"
#include "heap/zone.h"

/* Compiled code sets this before each call that may allocate. */
extern THREAD_LOCAL uint64_t markus_rt_context;

struct context_bin {
    struct context_bin *next; /* in its bucket */
    uint64_t context;
    unsigned number; /* of the fixed bin that it stands for */
    struct bin bin;
};

struct context_table {
    struct context_bin **buckets;
    unsigned shift; /* 64 less the logarithm of their number */
};

/* NULL without pools, and until the thread first allocates. */
INTERNAL THREAD_LOCAL struct context_table *my_context_table;

/* Locks: none held on entry. */
struct segregation {
    struct bin *(*refill)(unsigned number); /* in place of cache_refill */
    struct keeper *(*keeper)(void);         /* of the next large block; NULL when out of memory */
    void (*make_room)(size_t size);         /* gives back up to so many idle bytes */
    size_t (*purge)(bool all);              /* what is free, or what has long been */
    size_t (*bytes_in_bins)(void);
    struct lock *lock; /* of rank LOCK_CACHES */
};

INTERNAL const struct segregation *segregation; /* NULL without pools */

ALWAYS_INLINE size_t context_hash(uint64_t context, unsigned number, unsigned shift)
{
    return (context ^ (uint64_t)number << 32) * GOLDEN_RATIO >> shift;
}

ALWAYS_INLINE struct context_bin **context_bucket(const struct context_table *table,
                                                  uint64_t context, unsigned number)
{
    return &table->buckets[context_hash(context, number, table->shift)];
}

ALWAYS_INLINE struct context_bin *context_find(const struct context_table *table, uint64_t context,
                                               unsigned number)
{
    struct context_bin *each = *context_bucket(table, context, number);
    while (each && unlikely(each->context != context || each->number != number))
        each = each->next;
    return each;
}

/* The second place to look, once a fixed bin has been found empty. NULL if it has no slot. */
ALWAYS_INLINE struct bin *context_ready_bin(unsigned number)
{
    const struct context_table *table = my_context_table;
    struct context_bin *found = table ? context_find(table, markus_rt_context, number) : NULL;
    return found && likely(found->bin.free_slots) ? &found->bin : NULL;
}

#endif
