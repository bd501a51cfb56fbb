#include "heap/berth.h"

#include "heap/shadow.h"
#include "heap/shed.h"
#include "heap/usage.h"
#include "os/budget.h"

#include <errno.h>

struct lock berths_lock = LOCK_OF_RANK(LOCK_BERTHS);

/* The first berth is never used: our own variables point to it. */
enum { FIRST = 1 };

static _Atomic size_t top;
static size_t lowest_free = FIRST; /* guarded by the lock */

/* A move leaves an empty mapping behind. Berths are taken in order, so one call can join several of
 * those to their neighbours. They all lie in this range, which the lock guards. */
enum { MOST_LEFT = 16 };
static struct {
    size_t first, end;
} left = {.first = SIZE_MAX};

static struct berth *berth_at(size_t number)
{
    return (struct berth *)regions[REGION_BERTHS].start + number;
}

static uintptr_t start_of(size_t number)
{
    return regions[REGION_RING].start + number * BERTH_BYTES;
}

#define for_each_berth(number) \
    for (size_t number = FIRST, number##_end = load_acquire(&top); number < number##_end; number++)

bool berths_exist(void)
{
    return load_acquire(&top);
}

struct berth *berth_around(uintptr_t address)
{
    size_t number = (address - regions[REGION_RING].start) / BERTH_BYTES;
    return number < load_acquire(&top) ? berth_at(number) : NULL;
}

/* Returns 0 if there is none. Locks: ours. */
static size_t find_free(void)
{
    size_t number = lowest_free, end = max_size(load_relaxed(&top), FIRST);
    while (number < end && load_relaxed(&berth_at(number)->state) != BERTH_FREE)
        number++;
    lowest_free = number;
    if (number < end)
        return number;
    if (number >= regions[REGION_RING].capacity / BERTH_BYTES ||
        !region_grow(REGION_RING_SHADOW, regions[REGION_RING_SHADOW].capacity) ||
        !region_grow(REGION_BERTHS, (number + 1) * sizeof(struct berth)))
        return 0;
    store_release(&top, number + 1);
    return number;
}

/* Locks: ours. */
static void retire_left(void)
{
    for (size_t first = left.first, end; first < left.end; first = end + 1) {
        for (end = first; end < left.end && berth_at(end)->state == BERTH_LEFT;)
            end++;
        bool mapped = end > first && shed(start_of(first), (end - first) * BERTH_BYTES,
                                          SHED_TABLES) != SHED_ADDRESSES;
        for (size_t number = first; number < end; number++) {
            berth_at(number)->mapped = mapped;
            store_release(&berth_at(number)->state, BERTH_RETIRED);
        }
    }
    left.first = SIZE_MAX;
    left.end = 0;
}

static void settle(struct berth *berth, enum berth_state state, bool mapped, size_t freed_bytes)
{
    size_t number = (size_t)(berth - berth_at(0));
    lock_acquire(&berths_lock);
    berth->mapped = mapped;
    berth->freed_bytes = freed_bytes;
    store_relaxed(&berth->chunk, NULL);
    store_release(&berth->state, state);
    if (state == BERTH_FREE)
        lowest_free = min_size(lowest_free, number);
    if (state == BERTH_LEFT) {
        left.first = min_size(left.first, number);
        left.end = max_size(left.end, number + 1);
        if (left.end - left.first >= MOST_LEFT || budget_is_tight())
            retire_left();
    }
    lock_release(&berths_lock);
}

uintptr_t berth_take(struct ring_chunk *chunk)
{
    lock_acquire(&berths_lock);
    size_t number = find_free();
    struct berth *berth = berth_at(number);
    bool mapped = number && berth->mapped;
    if (number) {
        berth->epoch = load_acquire(&heap_epoch);
        store_release(&berth->chunk, chunk);
        store_release(&berth->state, BERTH_IN_USE);
    }
    lock_release(&berths_lock);
    long error =
        !number || mapped ? 0 : pages_map(start_of(number), BERTH_BYTES, PAGES_FOR_METADATA);
    if (error)
        settle(berth, error == -EEXIST ? BERTH_FOREIGN : BERTH_FREE, false, 0);
    return number && !error ? start_of(number) : 0;
}

void berth_retire(uintptr_t start, size_t freed_bytes, bool moved_out)
{
    bool mapped = moved_out || shed(start, BERTH_BYTES, SHED_TABLES) != SHED_ADDRESSES;
    settle(berth_around(start), moved_out ? BERTH_LEFT : BERTH_RETIRED, mapped, freed_bytes);

    /* Once they grow scarce, the addresses count towards the next audit in full. */
    bool scarce = start - regions[REGION_RING].start > regions[REGION_RING].capacity / 2;
    usage_count_shed(0, BERTH_BYTES, scarce ? BERTH_BYTES : 0);
}

size_t berths_choose(uint32_t first_epoch)
{
    lock_acquire(&berths_lock);
    retire_left();
    lock_release(&berths_lock);
    size_t bytes = 0;
    for_each_berth (number) {
        struct berth *berth = berth_at(number);
        if (load_acquire(&berth->state) != BERTH_RETIRED || berth->epoch < first_epoch)
            continue;
        berth->chosen = true;
        store_relaxed(&berth->candidate, true);
        shadow_paint(start_of(number), BERTH_BYTES);
        bytes += berth->freed_bytes;
    }
    return bytes;
}

bool berth_strike(uintptr_t address)
{
    struct berth *berth = berth_around(address);
    return berth && load_relaxed(&berth->candidate) && atomic_exchange(&berth->candidate, false) &&
           berth->mapped;
}

size_t berths_end(bool release)
{
    size_t bytes = 0;
    for_each_berth (number) {
        struct berth *berth = berth_at(number);
        if (!berth->chosen)
            continue;
        berth->chosen = false;
        shadow_clear(start_of(number), BERTH_BYTES);
        if (!atomic_exchange(&berth->candidate, false))
            continue;
        bytes += berth->freed_bytes;
        if (release)
            settle(berth, BERTH_FREE, berth->mapped, 0);
    }
    return bytes;
}

static void push(range_set *set, size_t number)
{
    if (set->count && set->at[set->count - 1].end == start_of(number))
        set->at[set->count - 1].end += BERTH_BYTES;
    else
        vector_push(set, {start_of(number), start_of(number + 1)});
}

void berths_push_mapped(range_set *set)
{
    for_each_berth (number)
        if (berth_at(number)->mapped || berth_at(number)->state == BERTH_IN_USE)
            push(set, number);
}

void berths_push_unread(range_set *set)
{
    for_each_berth (number) {
        const struct berth *berth = berth_at(number);
        if (berth->mapped && (berth->chosen || berth->state == BERTH_FREE))
            push(set, number);
    }
}

void berths_push_occupied(range_set *set)
{
    for_each_berth (number)
        if (load_acquire(&berth_at(number)->state) != BERTH_FREE)
            push(set, number);
}

void berths_unmap(bool retired_too)
{
    lock_acquire(&berths_lock);
    retire_left();
    for (size_t first = FIRST, end; first < load_relaxed(&top); first = end + 1) {
        for (end = first; end < load_relaxed(&top) && berth_at(end)->mapped; end++)
            if (berth_at(end)->state != BERTH_FREE &&
                (berth_at(end)->state != BERTH_RETIRED || !retired_too))
                break;
        if (end > first &&
            shed(start_of(first), (end - first) * BERTH_BYTES, SHED_ADDRESSES) == SHED_ADDRESSES)
            for (size_t number = first; number < end; number++)
                berth_at(number)->mapped = false;
    }
    lock_release(&berths_lock);
}
