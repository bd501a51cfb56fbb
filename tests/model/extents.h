/* The oracle: the addresses that no allocation may return. It knows nothing of the library. */
#ifndef EXTENTS_H
#define EXTENTS_H

#include "world.h"

struct extent {
    disguise start, end;
    int record;
    const char *const volatile *why; /* kept up to date by the record's owner */
};

static struct extent extents[2 * RECORDS]; /* sorted: a block and a carrier for each record */
static size_t extent_count;
static pthread_mutex_t extents_lock = PTHREAD_MUTEX_INITIALIZER;

/* With `markus cc --protect=tags`, sixteen addresses lead to each place. */
static inline disguise place_of(disguise address)
{
#ifdef TAGGED
    extern uintptr_t markus_rt_tag_base;
    const disguise alias = (disguise)1 << 32,
                   below_base = markus_rt_tag_base / GRANULE - 1 - address;
    if (below_base < 16 * alias)
        return address + below_base / alias * alias;
#endif
    return address;
}

static inline size_t first_extent_after(disguise address)
{
    size_t low = 0, high = extent_count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (extents[middle].end > address)
            high = middle;
        else
            low = middle + 1;
    }
    return low;
}

static inline disguise end_of(disguise start, size_t size)
{
    return start + (size ? (size + GRANULE - 1) / GRANULE : 1);
}

/* Checks a block that was just handed out. With a `why`, goes on to protect it. */
static inline void extents_admit(disguise start, size_t size, int record,
                                 const char *const volatile *why)
{
    start = place_of(start);
    disguise end = end_of(start, size);
    pthread_mutex_lock(&extents_lock);
    size_t at = first_extent_after(start);
    check(at == extent_count || extents[at].start >= end,
          "seed %lu: a new block of %zu bytes overlaps %s", settings.seed, size, *extents[at].why);
    if (why) {
        memmove(&extents[at + 1], &extents[at], (extent_count++ - at) * sizeof *extents);
        extents[at] = (struct extent){start, end, record, why};
    }
    pthread_mutex_unlock(&extents_lock);
    tally.allocations++;
}

static inline void extents_remove_at(size_t at)
{
    memmove(&extents[at], &extents[at + 1], (--extent_count - at) * sizeof *extents);
}

static inline void extents_forget(disguise start)
{
    start = place_of(start);
    pthread_mutex_lock(&extents_lock);
    size_t at = first_extent_after(start);
    must(at < extent_count && extents[at].start == start);
    extents_remove_at(at);
    pthread_mutex_unlock(&extents_lock);
}

static inline void extents_shorten(disguise start, size_t size)
{
    start = place_of(start);
    pthread_mutex_lock(&extents_lock);
    extents[first_extent_after(start)].end = end_of(start, size);
    pthread_mutex_unlock(&extents_lock);
}

#endif
