#include "heap/zone.h"

#include "base/stats.h"
#include "heap/shed.h"
#include "os/aliases.h"
#include "os/budget.h"
#include "os/pages.h"
#include "os/pieces.h"
#include "os/random.h"

#include <errno.h>
#include <sys/mman.h>

enum { KEPT_TRIED = 128 };

/* A rotating zone grows this far before it goes back to its start. */
#define ROTATION_BYTES (64 * GIB)
#define LOCKED_ROTATION_BYTES (64 * MIB) /* after mlockall, which locks its tables too */
#define TIDIED_FROM_BYTES (32 * MIB)
#define TIDIED_EVERY_BYTES (256 * MIB)
enum { KEPT_ROTATION_FACTOR = 16 };

/* Unmapping frees page tables too, and joins what moves have left in pieces. */
#define LEAST_VACATED_BYTES (256 * KIB)

/* So much is sure to have a page table of its own. */
#define LEAST_WITH_TABLES_BYTES (2 * HUGE_PAGE_BYTES)

struct lock zones_mapping_lock = LOCK_OF_RANK(LOCK_MAPPING);

static void begin_mapping(struct zone *zone)
{
    lock_release(&zone->lock);
    lock_acquire(&zones_mapping_lock);
}

static void end_mapping(struct zone *zone)
{
    zone_lock(zone);
    lock_release(&zones_mapping_lock);
}

/* Locks: LOCK_MAPPING, under which the top stays where it is. */
static bool grow_tables(struct zone *zone, size_t size, size_t new_bytes)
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
    if (zone->on_growth)
        zone->on_growth(top, top + size);
    return true;
}

/* Adds a hole at the top, of which `new_bytes` are about to be mapped afresh. */
static bool raise_top(struct zone *zone, size_t size, size_t new_bytes)
{
    begin_mapping(zone);
    bool grown = grow_tables(zone, size, new_bytes);
    zone_lock(zone);
    struct extent *hole = grown ? zone_new_descriptor(zone) : NULL;
    if (hole) {
        size_t top = load_relaxed(&zone->top);
        store_release(&zone->top, top + size);
        extent_become(hole, EXTENT_TAKEN);
        hole->keeper = NULL;
        zone_place(zone, hole, zone->start + top, size);
        zone_put(zone, hole, EXTENT_HOLE);
    }
    lock_release(&zones_mapping_lock);
    return hole;
}

/* Audits do not take these addresses for ours. */
static void disown(struct zone *zone, struct extent *hole)
{
    extent_become(hole, EXTENT_FOREIGN);
    extent_link(&zone->foreign, hole);
}

static void own_again(struct extent *hole)
{
    extent_unlink(hole);
    extent_become(hole, EXTENT_TAKEN);
}

/* After a failure the extent is no longer the caller's. */
static long map_hole(struct zone *zone, struct extent *hole)
{
    disown(zone, hole);
    begin_mapping(zone);
    long error = pages_map(hole->start, hole->size, PAGES_FOR_BLOCKS);
    end_mapping(zone);
    if (error != -EEXIST)
        own_again(hole);
    if (error && error != -EEXIST)
        zone_put(zone, hole, EXTENT_HOLE);
    return error;
}

/* Each keeper has a rotation of its own, through addresses of which it uses a small share. */
static struct extent *take_kept_in_turn(struct zone *zone, struct keeper *keeper, size_t size,
                                        size_t alignment)
{
    size_t spare = keeper->free_bytes[EXTENT_HOLE];
    if (spare / KEPT_ROTATION_FACTOR < excess(keeper->bytes, spare) + size || !zone_can_carve(zone))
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
    zone_leave_bucket(zone, best);
    return zone_carve(zone, best, best_start - best->start, size, EXTENT_HOLE);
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
            : zone_take_from(zone, find_kept_fit(keeper->free[kind], size, alignment), size,
                             alignment);
    return extent && kind == EXTENT_HOLE && map_hole(zone, extent) ? NULL : extent;
}

/* Our own variables point to the start of the zone, and would hold a block there for ever. */
static bool set_first_grain_aside(struct zone *zone)
{
    struct extent *first = raise_top(zone, zone_grain(zone), 0)
                               ? zone_take(zone, EXTENT_HOLE, zone_grain(zone), 1)
                               : NULL;
    if (first)
        disown(zone, first);
    return first;
}

/* The tags inside a hole are never needed. Each hole is set aside meanwhile, or a new block's tags
 * could go too. A rotation must find the one in which it stands. */
static void discard_inner_tags(struct zone *zone)
{
    struct extent *holes[ZONE_BUCKETS];
    size_t count = 0;
    for (size_t bucket = ZONE_BUCKETS; bucket--;)
        for (struct extent *hole = zone->buckets[EXTENT_HOLE][bucket], *next;
             hole && count < COUNT(holes); hole = next) {
            next = hole->next;
            if (hole->size < TIDIED_FROM_BYTES ||
                (zone->rotating && zone->start + zone->turn - hole->start < hole->size))
                continue;
            zone_leave_bucket(zone, hole);
            disown(zone, holes[count++] = hole);
        }
    begin_mapping(zone);
    for (size_t i = 0; i < count; i++)
        shed_pages_within((uintptr_t)(zone_tag_of(zone, holes[i]->start) + 1),
                          (uintptr_t)zone_tag_of(zone, holes[i]->start + holes[i]->size - 1));
    end_mapping(zone);
    while (count--) {
        own_again(holes[count]);
        zone_put(zone, holes[count], EXTENT_HOLE);
    }
}

/* The extent in which the rotation stands, or NULL at the top. */
static struct extent *extent_at_turn(const struct zone *zone)
{
    uintptr_t turn = zone->start + zone->turn;
    struct extent *extent = zone_extent_at(zone, turn);
    if (extent || !zone_below_top(zone, turn))
        return extent;
    for (extent = *zone_tag_of(zone, zone->start); turn - extent->start >= extent->size;)
        extent = *zone_tag_of(zone, extent->start + extent->size);
    return extent;
}

/* Takes the first place that fits, from the last one on. */
static struct extent *take_hole_ahead(struct zone *zone, size_t size, size_t alignment)
{
    struct extent *hole = zone_can_carve(zone) ? extent_at_turn(zone) : NULL;
    for (; hole; hole = zone_extent_at(zone, hole->start + hole->size)) {
        uintptr_t start = align_up(max_size(hole->start, zone->start + zone->turn), alignment);
        if (hole->kind != EXTENT_HOLE || hole->keeper ||
            excess(hole->start + hole->size, start) < size)
            continue;
        zone->turn = start + size - zone->start;
        zone_leave_bucket(zone, hole);
        return zone_carve(zone, hole, start - hole->start, size, EXTENT_HOLE);
    }
    return NULL;
}

static struct extent *take_hole(struct zone *zone, size_t size, size_t alignment)
{
    if (!zone->rotating)
        return zone_take(zone, EXTENT_HOLE, size, alignment);
    struct extent *hole = take_hole_ahead(zone, size, alignment);
    if (hole ||
        load_relaxed(&zone->top) < (aliases.locking ? LOCKED_ROTATION_BYTES : ROTATION_BYTES))
        return hole;
    zone->turn = 0;
    return take_hole_ahead(zone, size, alignment);
}

struct extent *zone_map(struct zone *zone, size_t size, size_t alignment)
{
    if (!load_relaxed(&zone->top) && !set_first_grain_aside(zone))
        return NULL;
    if (zone->turn - zone->tidied_at >= TIDIED_EVERY_BYTES) { /* a rotation leaves tags all over */
        zone->tidied_at = zone->turn;
        discard_inner_tags(zone);
    }
    for (;;) {
        struct extent *hole = take_hole(zone, size, alignment);
        if (!hole && raise_top(zone, zone_with_alignment_slack(zone, size, alignment), size))
            hole = take_hole(zone, size, alignment);
        long error = hole ? map_hole(zone, hole) : -ENOMEM;
        if (error != -EEXIST)
            return error ? NULL : hole;
    }
}

struct extent *zone_take_bare(struct zone *zone, size_t size, size_t alignment)
{
    struct extent *extent = zone_take(zone, EXTENT_CLEAN, size, alignment);
    return extent ? extent : zone_map(zone, size, alignment);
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
    if (!hole && raise_top(zone, size, size - extent->size))
        hole = take_hole(zone, size, 1);
    if (!hole)
        return NULL;
    lock_release(&zone->lock);
    bool moved = relocate(extent->start, extent->size, hole->start, size);
    zone_lock(zone);
    if (!moved)
        zone_put(zone, hole, EXTENT_HOLE);
    return moved ? hole : NULL;
}

static bool is_free_for(const struct extent *extent, const struct keeper *keeper)
{
    return extent->kind < FREE_KINDS && (!extent->keeper || extent->keeper == keeper);
}

/* How many of `wanted` bytes are free after `extent`. All that lies above the top is. */
static size_t free_bytes_after(const struct zone *zone, const struct extent *extent, size_t wanted)
{
    uintptr_t start = extent->start + extent->size, at = start;
    while (at - start < wanted && zone_below_top(zone, at) &&
           is_free_for(*zone_tag_of(zone, at), extent->keeper))
        at += (*zone_tag_of(zone, at))->size;
    return zone_below_top(zone, at) ? min_size(at - start, wanted) : wanted;
}

bool zone_extend(struct zone *zone, struct extent *extent, size_t size)
{
    uintptr_t end = extent->start + extent->size, new_end = end + size;
    if (free_bytes_after(zone, extent, size) < size)
        return false;
    size_t above_top = excess(new_end, zone->start + load_relaxed(&zone->top));
    if (above_top && !raise_top(zone, above_top, above_top))
        return false;

    while (end < new_end && zone_can_carve(zone) && zone_below_top(zone, end) &&
           is_free_for(*zone_tag_of(zone, end), extent->keeper)) {
        struct extent *next = *zone_tag_of(zone, end);
        enum extent_kind kind = next->kind;
        zone_leave_bucket(zone, next);
        zone_trim(zone, next, new_end - end, kind);
        if (kind == EXTENT_HOLE && map_hole(zone, next))
            break;
        end += next->size;
        zone_absorb(zone, extent, next);
    }
    zone_note_idle_level(zone);
    return end == new_end;
}

static struct extent *take_largest(struct zone *zone, enum extent_kind kind)
{
    uint64_t low = (uint64_t)zone->occupied[kind], high = (uint64_t)(zone->occupied[kind] >> 64);
    struct extent *extent =
        low || high ? zone->buckets[kind][high ? 64 + floor_log2(high) : floor_log2(low)]
                    : zone_find_kept(zone, kind);
    if (extent)
        zone_leave_bucket(zone, extent);
    return extent;
}

struct extent *zone_take_longest_idle(struct zone *zone, size_t least, size_t most)
{
    struct extent *extent = zone_can_carve(zone) ? take_largest(zone, EXTENT_IDLE) : NULL;
    if (extent && extent->size < least) {
        zone_put(zone, extent, EXTENT_IDLE);
        return NULL;
    }
    if (extent)
        zone_trim(zone, extent, most, EXTENT_IDLE);
    zone_note_idle_level(zone);
    return extent;
}

/* Returns what kind of free extent it has become. */
static enum extent_kind empty(const struct extent *extent, bool unmap)
{
    enum shedding done = shed(extent->start, extent->size,
                              unmap && budget_allows(ON_HOLES) ? SHED_ADDRESSES : SHED_PAGES);
    return done == SHED_ADDRESSES ? EXTENT_HOLE : done ? EXTENT_CLEAN : EXTENT_IDLE;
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
    zone_lock(zone);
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
    zone_note_idle_level(zone);
    lock_release(&zone->lock);
    stat_add(bytes_purged, purged);
    return purged;
}

static void unmap_clean(struct zone *zone, size_t least_bytes)
{
    lock_acquire(&zone->lock);
    for (bool works = true; works && budget_allows(ON_HOLES);) {
        struct extent *extent = take_largest(zone, EXTENT_CLEAN);
        if (!extent)
            break;
        lock_release(&zone->lock);
        works = extent->size >= least_bytes &&
                shed(extent->start, extent->size, SHED_ADDRESSES) == SHED_ADDRESSES;
        lock_acquire(&zone->lock);
        zone_put(zone, extent, works ? EXTENT_HOLE : EXTENT_CLEAN);
    }
    lock_release(&zone->lock);
}

void zone_unmap_free(struct zone *zone)
{
    zone_purge(zone, SIZE_MAX);
    unmap_clean(zone, 0);
}

void zone_shed_tables(struct zone *zone)
{
    unmap_clean(zone, LEAST_WITH_TABLES_BYTES);
    lock_acquire(&zone->lock);
    discard_inner_tags(zone);
    lock_release(&zone->lock);
}

void zone_widen_holes(struct zone *zone)
{
    enum { NEW_HOLES_TOLERATED = 16 };
    static size_t holes_left;
    holes_left = min_size(holes_left, budget_spent(ON_HOLES));
    if (budget_spent(ON_HOLES) < holes_left + holes_left / 4 + NEW_HOLES_TOLERATED)
        return;
    struct extent *scraps = NULL;
    lock_acquire(&zone->lock);
    for (size_t bucket = 0; bucket < ZONE_BUCKETS; bucket++)
        for (struct extent *extent = zone->buckets[EXTENT_CLEAN][bucket], *next; extent;
             extent = next) {
            next = extent->next;
            if (zone_neighbour_of_kind(zone, extent, EXTENT_HOLE)) {
                zone_leave_bucket(zone, extent);
                extent_link(&scraps, extent);
            }
        }
    lock_release(&zone->lock);
    for (struct extent *scrap; (scrap = scraps);) {
        extent_unlink(scrap);
        zone_give_back(zone, scrap,
                       pages_unmap(scrap->start, scrap->size) ? EXTENT_HOLE : EXTENT_CLEAN);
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
