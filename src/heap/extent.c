#include "heap/extent.h"

#include "os/arena.h"
#include "os/budget.h"
#include "os/pages.h"
#include "os/random.h"

enum { EXACT_BUCKETS = 16, BUCKETS_PER_DOUBLING_LOG2 = 2, NEAR_FITS_TRIED = 8 };
enum { DESCRIPTORS_PER_BATCH = 128, SPLITS_PER_CARVING = 2 };

void zone_init(struct zone *zone, enum region_id region, enum region_id tags, size_t grain)
{
    zone->lock.rank = LOCK_ZONE;
    zone->start = regions[region].start;
    zone->capacity = regions[region].capacity;
    zone->grain_shift = floor_log2(grain);
    zone->tables[0].region = tags;
    zone->tables[0].shift = floor_log2(grain / sizeof(struct extent *));
}

void extent_link(struct extent **list, struct extent *extent)
{
    extent->next = *list;
    extent->link_to_me = list;
    if (*list)
        (*list)->link_to_me = &extent->next;
    *list = extent;
}

void extent_unlink(struct extent *extent)
{
    *extent->link_to_me = extent->next;
    if (extent->next)
        extent->next->link_to_me = extent->link_to_me;
}

/* Only the first and the last grain of an extent have a valid tag. The others may be stale. */
struct extent **zone_tag_of(const struct zone *zone, uintptr_t address)
{
    struct extent **tags = (void *)regions[zone->tables[0].region].start;
    return &tags[(address - zone->start) >> zone->grain_shift];
}

void zone_place(struct zone *zone, struct extent *extent, uintptr_t start, size_t size)
{
    extent->start = start;
    extent->size = size;
    *zone_tag_of(zone, start) = *zone_tag_of(zone, start + size - 1) = extent;
}

bool zone_below_top(const struct zone *zone, uintptr_t address)
{
    return address - zone->start < load_relaxed(&zone->top);
}

static struct extent *tagged_and_covering(const struct zone *zone, uintptr_t tagged,
                                          uintptr_t address)
{
    struct extent *extent = *zone_tag_of(zone, tagged);
    bool valid = extent && extent->kind != EXTENT_SPARE && address - extent->start < extent->size;
    return valid ? extent : NULL;
}

struct extent *zone_extent_at(const struct zone *zone, uintptr_t address)
{
    struct extent *extent =
        zone_below_top(zone, address) ? tagged_and_covering(zone, address, address) : NULL;
    return extent && extent->start == address ? extent : NULL;
}

struct extent *zone_extent_before(const struct zone *zone, const struct extent *extent)
{
    return zone_below_top(zone, extent->start - 1) ? *zone_tag_of(zone, extent->start - 1) : NULL;
}

struct extent *zone_extent_around(const struct zone *zone, uintptr_t address)
{
    struct extent *extent = NULL;
    for (uintptr_t at = address; !extent && zone_below_top(zone, at); at -= zone_grain(zone))
        extent = tagged_and_covering(zone, at, address);
    return extent;
}

/* An extent has a signpost at each grain up to a multiple of 64, at each of those up to a multiple
 * of 64 * 64, and so on. So from anywhere inside, rounding down in such steps finds one. */
enum { SIGNPOST_SHIFT = 6 };

void zone_put_up_signposts(struct zone *zone, struct extent *extent)
{
    size_t step = zone_grain(zone);
    for (uintptr_t at = extent->start; at < extent->start + extent->size; at += step) {
        *zone_tag_of(zone, at) = extent;
        while (at % (step << SIGNPOST_SHIFT) == 0)
            step <<= SIGNPOST_SHIFT;
    }
}

struct extent *zone_follow_signposts(const struct zone *zone, uintptr_t address)
{
    struct extent *extent = NULL;
    for (size_t step = zone_grain(zone);
         !extent && zone_below_top(zone, align_down(address, step)) &&
         zone_below_top(zone, address);
         step <<= SIGNPOST_SHIFT)
        extent = tagged_and_covering(zone, align_down(address, step), address);
    return extent;
}

static void retire_descriptor(struct zone *zone, struct extent *extent)
{
    extent_become(extent, EXTENT_SPARE);
    extent->next = zone->spare;
    zone->spare = extent;
    zone->spare_count++;
}

void zone_lock(struct zone *zone)
{
    lock_acquire(&zone->lock);
    if (likely(zone->spare_count >= ZONE_SPLITS))
        return;
    lock_release(&zone->lock);
    struct extent *batch = arena_allocate(&heap_arena, DESCRIPTORS_PER_BATCH * sizeof *batch);
    lock_acquire(&zone->lock);
    for (size_t i = 0; batch && i < DESCRIPTORS_PER_BATCH; i++)
        retire_descriptor(zone, &batch[i]);
}

bool zone_can_carve(const struct zone *zone)
{
    return zone->spare_count >= SPLITS_PER_CARVING;
}

struct extent *zone_new_descriptor(struct zone *zone)
{
    struct extent *extent = zone->spare;
    if (extent) {
        zone->spare = extent->next;
        zone->spare_count--;
    }
    return extent;
}

static unsigned bucket_of(const struct zone *zone, size_t size)
{
    size_t grains = size >> zone->grain_shift;
    if (grains < EXACT_BUCKETS)
        return (unsigned)grains;
    unsigned shift = floor_log2(grains) - BUCKETS_PER_DOUBLING_LOG2;
    unsigned doublings = floor_log2(grains / EXACT_BUCKETS);
    unsigned step = (grains >> shift) & ((1 << BUCKETS_PER_DOUBLING_LOG2) - 1);
    return EXACT_BUCKETS + (doublings << BUCKETS_PER_DOUBLING_LOG2) + step;
}

static void list_with_keeper(struct zone *zone, struct extent *extent, enum extent_kind kind)
{
    struct keeper *keeper = extent->keeper, *last = zone->keepers[kind];
    extent_link(&keeper->free[kind], extent);
    keeper->free_bytes[kind] += extent->size;
    if (keeper->next[kind])
        return;
    keeper->next[kind] = last ? last->next[kind] : keeper;
    if (last)
        last->next[kind] = keeper;
    zone->keepers[kind] = keeper;
}

/* A free extent of each keeper in turn, or NULL. */
struct extent *zone_find_kept(struct zone *zone, enum extent_kind kind)
{
    for (struct keeper *last; (last = zone->keepers[kind]);) {
        struct keeper *first = last->next[kind];
        if (first->free[kind]) {
            zone->keepers[kind] = first;
            return first->free[kind];
        }
        last->next[kind] = first->next[kind];
        first->next[kind] = NULL;
        if (first == last)
            zone->keepers[kind] = NULL;
    }
    return NULL;
}

static void enter_bucket(struct zone *zone, struct extent *extent, enum extent_kind kind)
{
    unsigned bucket = bucket_of(zone, extent->size);
    extent_become(extent, kind);
    if (extent->keeper) {
        list_with_keeper(zone, extent, kind);
    } else {
        extent_link(&zone->buckets[kind][bucket], extent);
        zone->occupied[kind] |= (unsigned __int128)1 << bucket;
    }
    if (kind == EXTENT_HOLE)
        budget_spend(ON_HOLES, 1);
    if (kind == EXTENT_IDLE)
        store_relaxed(&zone->idle_bytes, load_relaxed(&zone->idle_bytes) + extent->size);
}

void zone_leave_bucket(struct zone *zone, struct extent *extent)
{
    unsigned bucket = bucket_of(zone, extent->size);
    extent_unlink(extent);
    if (extent->keeper)
        extent->keeper->free_bytes[extent->kind] -= extent->size;
    if (!zone->buckets[extent->kind][bucket])
        zone->occupied[extent->kind] &= ~((unsigned __int128)1 << bucket);
    if (extent->kind == EXTENT_HOLE)
        budget_spend(ON_HOLES, -1);
    if (extent->kind == EXTENT_IDLE)
        store_relaxed(&zone->idle_bytes, load_relaxed(&zone->idle_bytes) - extent->size);
    extent_become(extent, EXTENT_TAKEN);
}

void zone_absorb(struct zone *zone, struct extent *extent, struct extent *neighbour)
{
    zone_place(zone, extent, min_size(extent->start, neighbour->start),
               extent->size + neighbour->size);
    retire_descriptor(zone, neighbour);
}

struct extent *zone_neighbour_of_kind(const struct zone *zone, const struct extent *extent,
                                      enum extent_kind kind)
{
    uintptr_t edges[] = {extent->start - 1, extent->start + extent->size};
    for (size_t side = 0; side < COUNT(edges); side++)
        if (zone_below_top(zone, edges[side]) && (*zone_tag_of(zone, edges[side]))->kind == kind &&
            (*zone_tag_of(zone, edges[side]))->keeper == extent->keeper)
            return *zone_tag_of(zone, edges[side]);
    return NULL;
}

void zone_put(struct zone *zone, struct extent *extent, enum extent_kind kind)
{
    invariant(kind < FREE_KINDS && extent->kind >= FREE_KINDS);
    for (struct extent *neighbour; (neighbour = zone_neighbour_of_kind(zone, extent, kind));) {
        zone_leave_bucket(zone, neighbour);
        zone_absorb(zone, extent, neighbour);
    }
    enter_bucket(zone, extent, kind);
}

void zone_give_back(struct zone *zone, struct extent *extent, enum extent_kind kind)
{
    lock_acquire(&zone->lock);
    zone_put(zone, extent, kind);
    lock_release(&zone->lock);
}

struct extent *zone_split(struct zone *zone, struct extent *extent, size_t size)
{
    struct extent *rest = size < extent->size ? zone_new_descriptor(zone) : NULL;
    if (!rest)
        return NULL;
    *rest = *extent;
    zone_place(zone, rest, extent->start + size, extent->size - size);
    zone_place(zone, extent, extent->start, size);
    return rest;
}

void zone_trim(struct zone *zone, struct extent *extent, size_t size, enum extent_kind rest)
{
    struct extent *tail = zone_split(zone, extent, size);
    if (tail)
        zone_put(zone, tail, rest);
}

static struct extent *find_fit(struct zone *zone, enum extent_kind kind, size_t size)
{
    unsigned bucket = bucket_of(zone, size);
    struct extent *extent = zone->buckets[kind][bucket];
    for (int tried = 0; extent && tried < NEAR_FITS_TRIED; tried++, extent = extent->next)
        if (extent->size >= size)
            return extent;

    unsigned __int128 larger = zone->occupied[kind] >> bucket >> 1;
    if (!larger)
        return NULL;
    uint64_t low = (uint64_t)larger, high = (uint64_t)(larger >> 64);
    return zone->buckets[kind][bucket + 1 + (low ? lowest_bit(low) : 64 + lowest_bit(high))];
}

size_t zone_with_alignment_slack(const struct zone *zone, size_t size, size_t alignment)
{
    return size + excess(alignment, zone_grain(zone));
}

void zone_note_idle_level(struct zone *zone)
{
    zone->idle_low_bytes = min_size(zone->idle_low_bytes, load_relaxed(&zone->idle_bytes));
}

/* Cuts `size` bytes out of an extent that has left its bucket, and frees the rest. */
struct extent *zone_carve(struct zone *zone, struct extent *extent, size_t skipped, size_t size,
                          enum extent_kind kind)
{
    if (skipped) {
        struct extent *head = extent;
        extent = zone_split(zone, head, skipped);
        zone_put(zone, head, kind);
    }
    zone_trim(zone, extent, size, kind);
    return extent;
}

/* Takes a part of a free extent that is large enough, if there is one. */
struct extent *zone_take_from(struct zone *zone, struct extent *extent, size_t size,
                              size_t alignment)
{
    if (!extent || !zone_can_carve(zone))
        return NULL;
    enum extent_kind kind = extent->kind;
    zone_leave_bucket(zone, extent);
    size_t skipped = align_up(extent->start, alignment) - extent->start;
    if (zone->scattered && alignment <= zone_grain(zone) && random_below(2))
        skipped = extent->size - size;
    extent = zone_carve(zone, extent, skipped, size, kind);
    zone_note_idle_level(zone);
    return extent;
}

struct extent *zone_take(struct zone *zone, enum extent_kind kind, size_t size, size_t alignment)
{
    size_t needed = zone_with_alignment_slack(zone, size, alignment);
    struct extent *extent = needed <= zone->capacity ? find_fit(zone, kind, needed) : NULL;
    return zone_take_from(zone, extent, size, alignment);
}
