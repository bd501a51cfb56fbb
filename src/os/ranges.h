/* Sets of addresses, as sorted ranges that neither touch nor overlap. A set whose `failed` is true
 * may lack members, and passes that on to every set made from it.
 * Locks: LOCK_AUDIT or LOCK_REGISTRY, for the arena's sake. */
#ifndef MARKUS_OS_RANGES_H
#define MARKUS_OS_RANGES_H

#include "os/arena.h"

struct range {
    uintptr_t start, end;
};

typedef VECTOR(struct range) range_set;

/* Leaves only some of a set's pages in it, or makes it fail. */
typedef void page_sieve(range_set *set);

/* Why an audit fails when a set has. */
INTERNAL const char ranges_out_of_memory[];

/* Adding in rising order takes constant time. */
void ranges_add(range_set *set, uintptr_t start, uintptr_t end);
void ranges_remove(range_set *set, uintptr_t start, uintptr_t end);

/* Restores the order after ranges were put in with vector_push. */
void ranges_normalise(range_set *set);

void ranges_copy(range_set *set, const range_set *other);
void ranges_unite(range_set *set, const range_set *other);
void ranges_intersect(range_set *set, const range_set *other);
void ranges_subtract(range_set *set, const range_set *other);
void ranges_release(range_set *set);

/* The position of the first range that ends after `address`, or the count. */
size_t ranges_find(const range_set *set, uintptr_t address);
bool ranges_overlap(const range_set *set, uintptr_t start, uintptr_t end);
size_t ranges_bytes(const range_set *set);

/* Declares an empty set that is released at the end of the block. */
#define LOCAL_RANGES(name) __attribute__((cleanup(ranges_release))) range_set name = {0}

/* Sorts items that each begin with their uintptr_t key. qsort may allocate. */
void sort_by_address(void *items, size_t count, size_t item_bytes);

#endif
