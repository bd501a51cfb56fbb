#include "heap/zone.h"

#include "base/stats.h"
#include "os/arena.h"
#include "os/budget.h"
#include "os/pages.h"
#include "os/pieces.h"
#include "os/random.h"

#include <errno.h>
#include <sys/mman.h>

enum { EXACT_BINS = 16, BINS_PER_DOUBLING_LOG2 = 2, NEAR_FITS_TRIED = 8, KEPT_TRIED = 128 };
enum { DESCRIPTORS_PER_BATCH = 32, MOST_SPLITS_PER_CALL = 4 };

/* A rotating zone grows this far before it goes back to its start. */
#define ROTATION_BYTES (64 * GIB)
#define TIDIED_FROM_BYTES (32 * MIB)
enum { KEPT_ROTATION_FACTOR = 16 };

/* Unmapping frees page tables too, and joins what moves have left in pieces. */
#define LEAST_VACATED_BYTES (256 * KIB)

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
static struct extent **tag_of(const struct zone *zone, uintptr_t address)
{
    struct extent **tags = (void *)regions[zone->tables[0].region].start;
    return &tags[(address - zone->start) >> zone->grain_shift];
}

static void place(struct zone *zone, struct extent *extent, uintptr_t start, size_t size)
{
    extent->start = start;
    extent->size = size;
    *tag_of(zone, start) = *tag_of(zone, start + size - 1) = extent;
}

static bool below_top(const struct zone *zone, uintptr_t address)
{
    return address - zone->start < load_relaxed(&zone->top);
}

static struct extent *tagged_and_covering(const struct zone *zone, uintptr_t tagged,
                                          uintptr_t address)
{
    struct extent *extent = *tag_of(zone, tagged);
    bool valid = extent && extent->kind != EXTENT_SPARE && address - extent->start < extent->size;
    return valid ? extent : NULL;
}

struct extent *zone_extent_at(const struct zone *zone, uintptr_t address)
{
    struct extent *extent =
        below_top(zone, address) ? tagged_and_covering(zone, address, address) : NULL;
    return extent && extent->start == address ? extent : NULL;
}

struct extent *zone_extent_before(const struct zone *zone, const struct extent *extent)
{
    return below_top(zone, extent->start - 1) ? *tag_of(zone, extent->start - 1) : NULL;
}

struct extent *zone_extent_around(const struct zone *zone, uintptr_t address)
{
    struct extent *extent = NULL;
    for (uintptr_t at = address; !extent && below_top(zone, at); at -= zone_grain(zone))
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
        *tag_of(zone, at) = extent;
        while (at % (step << SIGNPOST_SHIFT) == 0)
            step <<= SIGNPOST_SHIFT;
    }
}

struct extent *zone_follow_signposts(const struct zone *zone, uintptr_t address)
{
    struct extent *extent = NULL;
    for (size_t step = zone_grain(zone);
         !extent && below_top(zone, align_down(address, step)) && below_top(zone, address);
         step <<= SIGNPOST_SHIFT)
        extent = tagged_and_covering(zone, align_down(address, step), address);
    return extent;
}

static void retire_descriptor(struct zone *zone, struct extent *extent)
{
    extent->kind = EXTENT_SPARE;
    extent->next = zone->spare;
    zone->spare = extent;
}

static bool stock_descriptors(struct zone *zone)
{
    int stock = 0;
    for (struct extent *each = zone->spare; each; each = each->next)
        if (++stock == MOST_SPLITS_PER_CALL)
            return true;
    struct extent *batch = arena_allocate(&heap_arena, DESCRIPTORS_PER_BATCH * sizeof *batch);
    for (size_t i = 0; batch && i < DESCRIPTORS_PER_BATCH; i++)
        retire_descriptor(zone, &batch[i]);
    return batch;
}

static struct extent *new_descriptor(struct zone *zone)
{
    if (!zone->spare && !stock_descriptors(zone))
        return NULL;
    struct extent *extent = zone->spare;
    zone->spare = extent->next;
    return extent;
}

static unsigned bin_of(const struct zone *zone, size_t size)
{
    size_t grains = size >> zone->grain_shift;
    if (grains < EXACT_BINS)
        return (unsigned)grains;
    unsigned shift = floor_log2(grains) - BINS_PER_DOUBLING_LOG2;
    unsigned doublings = floor_log2(grains / EXACT_BINS);
    unsigned step = (grains >> shift) & ((1 << BINS_PER_DOUBLING_LOG2) - 1);
    return EXACT_BINS + (doublings << BINS_PER_DOUBLING_LOG2) + step;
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
static struct extent *find_kept(struct zone *zone, enum extent_kind kind)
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

static void enter_bin(struct zone *zone, struct extent *extent, enum extent_kind kind)
{
    unsigned bin = bin_of(zone, extent->size);
    extent->kind = (uint8_t)kind;
    if (extent->keeper) {
        list_with_keeper(zone, extent, kind);
    } else {
        extent_link(&zone->bins[kind][bin], extent);
        zone->occupied[kind] |= (unsigned __int128)1 << bin;
    }
    if (kind == EXTENT_HOLE)
        budget_spend(ON_HOLES, 1);
    if (kind == EXTENT_IDLE)
        store_relaxed(&zone->idle_bytes, load_relaxed(&zone->idle_bytes) + extent->size);
}

static void leave_bin(struct zone *zone, struct extent *extent)
{
    unsigned bin = bin_of(zone, extent->size);
    extent_unlink(extent);
    if (extent->keeper)
        extent->keeper->free_bytes[extent->kind] -= extent->size;
    if (!zone->bins[extent->kind][bin])
        zone->occupied[extent->kind] &= ~((unsigned __int128)1 << bin);
    if (extent->kind == EXTENT_HOLE)
        budget_spend(ON_HOLES, -1);
    if (extent->kind == EXTENT_IDLE)
        store_relaxed(&zone->idle_bytes, load_relaxed(&zone->idle_bytes) - extent->size);
    extent->kind = EXTENT_TAKEN;
}

static void absorb(struct zone *zone, struct extent *extent, struct extent *neighbour)
{
    place(zone, extent, min_size(extent->start, neighbour->start), extent->size + neighbour->size);
    retire_descriptor(zone, neighbour);
}

static struct extent *neighbour_of_kind(const struct zone *zone, const struct extent *extent,
                                        enum extent_kind kind)
{
    uintptr_t edges[] = {extent->start - 1, extent->start + extent->size};
    for (size_t side = 0; side < COUNT(edges); side++)
        if (below_top(zone, edges[side]) && (*tag_of(zone, edges[side]))->kind == kind &&
            (*tag_of(zone, edges[side]))->keeper == extent->keeper)
            return *tag_of(zone, edges[side]);
    return NULL;
}

void zone_put(struct zone *zone, struct extent *extent, enum extent_kind kind)
{
    invariant(kind < FREE_KINDS && extent->kind >= FREE_KINDS);
    for (struct extent *neighbour; (neighbour = neighbour_of_kind(zone, extent, kind));) {
        leave_bin(zone, neighbour);
        absorb(zone, extent, neighbour);
    }
    enter_bin(zone, extent, kind);
}

void zone_give_back(struct zone *zone, struct extent *extent, enum extent_kind kind)
{
    lock_acquire(&zone->lock);
    zone_put(zone, extent, kind);
    lock_release(&zone->lock);
}

struct extent *zone_split(struct zone *zone, struct extent *extent, size_t size)
{
    struct extent *rest = size < extent->size ? new_descriptor(zone) : NULL;
    if (!rest)
        return NULL;
    *rest = *extent;
    place(zone, rest, extent->start + size, extent->size - size);
    place(zone, extent, extent->start, size);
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
    unsigned bin = bin_of(zone, size);
    struct extent *extent = zone->bins[kind][bin];
    for (int tried = 0; extent && tried < NEAR_FITS_TRIED; tried++, extent = extent->next)
        if (extent->size >= size)
            return extent;

    unsigned __int128 larger = zone->occupied[kind] >> bin >> 1;
    if (!larger)
        return NULL;
    uint64_t low = (uint64_t)larger, high = (uint64_t)(larger >> 64);
    return zone->bins[kind][bin + 1 + (low ? lowest_bit(low) : 64 + lowest_bit(high))];
}

static size_t with_alignment_slack(const struct zone *zone, size_t size, size_t alignment)
{
    return size + excess(alignment, zone_grain(zone));
}

static void note_idle_level(struct zone *zone)
{
    zone->idle_low_bytes = min_size(zone->idle_low_bytes, load_relaxed(&zone->idle_bytes));
}

/* Cuts `size` bytes out of an extent that has left its bin, and frees the rest. */
static struct extent *carve(struct zone *zone, struct extent *extent, size_t skipped, size_t size,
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
static struct extent *take_from(struct zone *zone, struct extent *extent, size_t size,
                                size_t alignment)
{
    if (!extent || !stock_descriptors(zone))
        return NULL;
    enum extent_kind kind = extent->kind;
    leave_bin(zone, extent);
    size_t skipped = align_up(extent->start, alignment) - extent->start;
    if (zone->scattered && alignment <= zone_grain(zone) && random_below(2))
        skipped = extent->size - size;
    extent = carve(zone, extent, skipped, size, kind);
    note_idle_level(zone);
    return extent;
}

void zone_take_whole(struct zone *zone, struct extent *extent)
{
    leave_bin(zone, extent);
    note_idle_level(zone);
}

struct extent *zone_take(struct zone *zone, enum extent_kind kind, size_t size, size_t alignment)
{
    size_t needed = with_alignment_slack(zone, size, alignment);
    struct extent *extent = needed <= zone->capacity ? find_fit(zone, kind, needed) : NULL;
    return take_from(zone, extent, size, alignment);
}

/* Adds a hole at the top, of which `new_bytes` are about to be mapped afresh. */
static bool raise_top_for(struct zone *zone, size_t size, size_t new_bytes)
{
    size_t top = load_relaxed(&zone->top);
    if (size > zone->capacity - top)
        return false;

    /* Tables never shrink, so do not grow them for a request that the kernel will refuse. */
    if (new_bytes >= GIB) {
        long error = pages_map(zone->start + top, new_bytes, PAGES_FOR_BLOCKS);
        if (!error)
            pages_unmap(zone->start + top, new_bytes);
        else if (error != -EEXIST)
            return false;
    }
    for (size_t i = 0; i < ZONE_TABLES && zone->tables[i].shift; i++)
        if (!region_grow(zone->tables[i].region, ((top + size) >> zone->tables[i].shift) + 1))
            return false;
    struct extent *hole = new_descriptor(zone);
    if (!hole)
        return false;
    if (zone->on_growth)
        zone->on_growth(top, top + size);
    store_release(&zone->top, top + size);
    hole->kind = EXTENT_TAKEN;
    hole->keeper = NULL;
    place(zone, hole, zone->start + top, size);
    zone_put(zone, hole, EXTENT_HOLE);
    return true;
}

static bool raise_top(struct zone *zone, size_t size)
{
    return raise_top_for(zone, size, size);
}

static void disown(struct zone *zone, struct extent *hole)
{
    hole->kind = EXTENT_FOREIGN;
    extent_link(&zone->foreign, hole);
}

/* After a failure the extent is no longer the caller's. */
static long map_hole(struct zone *zone, struct extent *hole)
{
    long error = pages_map(hole->start, hole->size, PAGES_FOR_BLOCKS);
    if (error == -EEXIST)
        disown(zone, hole);
    else if (error)
        zone_put(zone, hole, EXTENT_HOLE);
    return error;
}

/* Each keeper has a rotation of its own, through addresses of which it uses a small share. */
static struct extent *take_kept_in_turn(struct zone *zone, struct keeper *keeper, size_t size,
                                        size_t alignment)
{
    size_t spare = keeper->free_bytes[EXTENT_HOLE];
    if (spare / KEPT_ROTATION_FACTOR < excess(keeper->bytes, spare) + size ||
        !stock_descriptors(zone))
        return NULL;
    struct extent *best = NULL, *hole = keeper->free[EXTENT_HOLE];
    uintptr_t best_start = 0;
    for (int tried = 0; hole && tried < KEPT_TRIED; tried++, hole = hole->next) {
        uintptr_t end = hole->start + hole->size;
        uintptr_t start = align_up(max_size(hole->start, keeper->turn), alignment);
        if (start + size > end)
            start = align_up(hole->start, alignment);
        if (start + size <= end && (!best || start - keeper->turn < best_start - keeper->turn)) {
            best = hole;
            best_start = start;
        }
    }
    if (!best)
        return NULL;
    keeper->turn = best_start + size;
    leave_bin(zone, best);
    return carve(zone, best, best_start - best->start, size, EXTENT_HOLE);
}

static struct extent *find_kept_fit(struct extent *list, size_t size, size_t alignment)
{
    for (int tried = 0; list && tried < KEPT_TRIED; tried++, list = list->next)
        if (align_up(list->start, alignment) + size <= list->start + list->size)
            return list;
    return NULL;
}

struct extent *zone_take_kept(struct zone *zone, struct keeper *keeper, enum extent_kind kind,
                              size_t size, size_t alignment)
{
    struct extent *extent =
        kind == EXTENT_HOLE && zone->rotating
            ? take_kept_in_turn(zone, keeper, size, alignment)
            : take_from(zone, find_kept_fit(keeper->free[kind], size, alignment), size, alignment);
    return extent && kind == EXTENT_HOLE && map_hole(zone, extent) ? NULL : extent;
}

/* Our own variables point to the start of the zone, and would hold a block there for ever. */
static bool set_first_grain_aside(struct zone *zone)
{
    struct extent *first = stock_descriptors(zone) && raise_top(zone, zone_grain(zone))
                               ? zone_take(zone, EXTENT_HOLE, zone_grain(zone), 1)
                               : NULL;
    if (first)
        disown(zone, first);
    return first;
}

/* The tags inside a hole are never needed, and a rotation leaves them all over the table. */
static void discard_inner_tags(const struct zone *zone, const struct extent *hole)
{
    uintptr_t first = align_up((uintptr_t)(tag_of(zone, hole->start) + 1), page_bytes);
    uintptr_t end = align_down((uintptr_t)tag_of(zone, hole->start + hole->size - 1), page_bytes);
    if (first < end && hole->size >= TIDIED_FROM_BYTES)
        pages_discard(first, end - first);
}

/* The extent in which the rotation stands, or NULL at the top. */
static struct extent *extent_at_turn(const struct zone *zone)
{
    uintptr_t turn = zone->start + zone->turn;
    struct extent *extent = zone_extent_at(zone, turn);
    if (extent || !below_top(zone, turn))
        return extent;
    for (extent = *tag_of(zone, zone->start);;
         extent = *tag_of(zone, extent->start + extent->size)) {
        if (extent->kind == EXTENT_HOLE)
            discard_inner_tags(zone, extent);
        if (turn - extent->start < extent->size)
            return extent;
    }
}

/* Takes the first place that fits, from the last one on. */
static struct extent *take_hole_ahead(struct zone *zone, size_t size, size_t alignment)
{
    struct extent *hole = stock_descriptors(zone) ? extent_at_turn(zone) : NULL;
    for (; hole; hole = zone_extent_at(zone, hole->start + hole->size)) {
        uintptr_t start = align_up(max_size(hole->start, zone->start + zone->turn), alignment);
        if (hole->kind != EXTENT_HOLE || hole->keeper ||
            excess(hole->start + hole->size, start) < size)
            continue;
        zone->turn = start + size - zone->start;
        leave_bin(zone, hole);
        return carve(zone, hole, start - hole->start, size, EXTENT_HOLE);
    }
    return NULL;
}

static struct extent *take_hole(struct zone *zone, size_t size, size_t alignment)
{
    if (!zone->rotating)
        return zone_take(zone, EXTENT_HOLE, size, alignment);
    struct extent *hole = take_hole_ahead(zone, size, alignment);
    if (hole || load_relaxed(&zone->top) < ROTATION_BYTES)
        return hole;
    zone->turn = 0;
    return take_hole_ahead(zone, size, alignment);
}

struct extent *zone_map(struct zone *zone, size_t size, size_t alignment)
{
    if (!load_relaxed(&zone->top) && !set_first_grain_aside(zone))
        return NULL;
    for (;;) {
        struct extent *hole = take_hole(zone, size, alignment);
        if (!hole && raise_top(zone, with_alignment_slack(zone, size, alignment)))
            hole = take_hole(zone, size, alignment);
        long error = hole ? map_hole(zone, hole) : -ENOMEM;
        if (error != -EEXIST)
            return error ? NULL : hole;
    }
}

static bool relocate(uintptr_t from, size_t size, uintptr_t to, size_t new_size)
{
    /* The kernel says that a place is taken before it looks at any limit. */
    long error = pages_can_move() ? pages_map(to, new_size, PAGES_FOR_BLOCKS) : -ENOSYS;
    if (!error)
        pages_unmap(to, new_size);
    struct remap request = {from, size, new_size, MREMAP_MAYMOVE | MREMAP_FIXED, to};
    return (!error || error == -ENOMEM) && pieces_remap(request) >= 0;
}

struct extent *zone_relocate(struct zone *zone, const struct extent *extent, size_t size)
{
    struct extent *hole = take_hole(zone, size, 1);
    if (!hole && raise_top_for(zone, size, size - extent->size))
        hole = take_hole(zone, size, 1);
    if (!hole)
        return NULL;
    if (relocate(extent->start, extent->size, hole->start, size))
        return hole;
    zone_put(zone, hole, EXTENT_HOLE);
    return NULL;
}

static bool is_free_for(const struct extent *extent, const struct keeper *keeper)
{
    return extent->kind < FREE_KINDS && (!extent->keeper || extent->keeper == keeper);
}

/* How many of `wanted` bytes are free after `extent`. All that lies above the top is. */
static size_t free_bytes_after(const struct zone *zone, const struct extent *extent, size_t wanted)
{
    uintptr_t start = extent->start + extent->size, at = start;
    while (at - start < wanted && below_top(zone, at) &&
           is_free_for(*tag_of(zone, at), extent->keeper))
        at += (*tag_of(zone, at))->size;
    return below_top(zone, at) ? min_size(at - start, wanted) : wanted;
}

bool zone_extend(struct zone *zone, struct extent *extent, size_t size)
{
    uintptr_t end = extent->start + extent->size, new_end = end + size;
    if (free_bytes_after(zone, extent, size) < size)
        return false;
    size_t above_top = excess(new_end, zone->start + load_relaxed(&zone->top));
    if (above_top && !raise_top(zone, above_top))
        return false;

    while (end < new_end && stock_descriptors(zone)) {
        struct extent *next = *tag_of(zone, end);
        enum extent_kind kind = next->kind;
        leave_bin(zone, next);
        zone_trim(zone, next, new_end - end, kind);
        if (kind == EXTENT_HOLE && map_hole(zone, next))
            break;
        end += next->size;
        absorb(zone, extent, next);
    }
    note_idle_level(zone);
    return end == new_end;
}

static struct extent *take_largest(struct zone *zone, enum extent_kind kind)
{
    uint64_t low = (uint64_t)zone->occupied[kind], high = (uint64_t)(zone->occupied[kind] >> 64);
    struct extent *extent = low || high
                                ? zone->bins[kind][high ? 64 + floor_log2(high) : floor_log2(low)]
                                : find_kept(zone, kind);
    if (extent)
        leave_bin(zone, extent);
    return extent;
}

struct extent *zone_take_longest_idle(struct zone *zone, size_t least, size_t most)
{
    struct extent *extent = stock_descriptors(zone) ? take_largest(zone, EXTENT_IDLE) : NULL;
    if (extent && extent->size < least) {
        zone_put(zone, extent, EXTENT_IDLE);
        return NULL;
    }
    if (extent)
        zone_trim(zone, extent, most, EXTENT_IDLE);
    note_idle_level(zone);
    return extent;
}

/* Returns what kind of free extent it has become. */
static enum extent_kind empty(const struct extent *extent, bool unmap)
{
    if (unmap && budget_allows(ON_HOLES) && pages_unmap(extent->start, extent->size))
        return EXTENT_HOLE;
    return pages_discard(extent->start, extent->size) ? EXTENT_CLEAN : EXTENT_IDLE;
}

void zone_vacate(struct zone *zone)
{
    lock_acquire(&zone->lock);
    for (struct extent *extent; (extent = take_largest(zone, EXTENT_STALE));) {
        lock_release(&zone->lock);
        bool unmap = extent->size >= LEAST_VACATED_BYTES || budget_is_tight();
        enum extent_kind kind = empty(extent, unmap);
        lock_acquire(&zone->lock);
        zone_put(zone, extent, kind);
    }
    lock_release(&zone->lock);
}

size_t zone_purge(struct zone *zone, size_t size)
{
    size_t purged = 0;
    lock_acquire(&zone->lock);
    for (bool works = true; works && purged < size;) {
        struct extent *extent = take_largest(zone, EXTENT_IDLE);
        if (!extent)
            break;
        /* Allocation starts from the low end, so give up the high one. */
        size_t kept = align_down(excess(extent->size, size - purged), zone_grain(zone));
        struct extent *tail = kept ? zone_split(zone, extent, kept) : NULL;
        if (tail) {
            zone_put(zone, extent, EXTENT_IDLE);
            extent = tail;
        }
        lock_release(&zone->lock);
        enum extent_kind kind = empty(extent, budget_is_tight());
        works = kind != EXTENT_IDLE;
        purged += works ? extent->size : 0;
        lock_acquire(&zone->lock);
        zone_put(zone, extent, kind);
    }
    note_idle_level(zone);
    lock_release(&zone->lock);
    stat_add(bytes_purged, purged);
    return purged;
}

void zone_unmap_free(struct zone *zone)
{
    zone_purge(zone, SIZE_MAX);
    lock_acquire(&zone->lock);
    for (bool works = true; works && budget_allows(ON_HOLES);) {
        struct extent *extent = take_largest(zone, EXTENT_CLEAN);
        if (!extent)
            break;
        works = pages_unmap(extent->start, extent->size);
        zone_put(zone, extent, works ? EXTENT_HOLE : EXTENT_CLEAN);
    }
    lock_release(&zone->lock);
}

void zone_widen_holes(struct zone *zone)
{
    enum { NEW_HOLES_TOLERATED = 16 };
    static size_t holes_left;
    holes_left = min_size(holes_left, budget_spent(ON_HOLES));
    if (budget_spent(ON_HOLES) < holes_left + holes_left / 4 + NEW_HOLES_TOLERATED)
        return;
    for (size_t bin = 0; bin < ZONE_BINS; bin++)
        for (struct extent *extent = zone->bins[EXTENT_CLEAN][bin], *next; extent; extent = next) {
            next = extent->next;
            if (neighbour_of_kind(zone, extent, EXTENT_HOLE) &&
                pages_unmap(extent->start, extent->size)) {
                leave_bin(zone, extent);
                zone_put(zone, extent, EXTENT_HOLE);
            }
        }
    holes_left = budget_spent(ON_HOLES);
}

size_t zone_long_idle_bytes(struct zone *zone)
{
    lock_acquire(&zone->lock);
    size_t low = zone->idle_low_bytes;
    zone->idle_low_bytes = load_relaxed(&zone->idle_bytes);
    lock_release(&zone->lock);
    return low;
}
