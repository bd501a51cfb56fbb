#include "heap/backing.h"

#include "base/options.h"
#include "base/sys.h"
#include "heap/segregation.h"
#include "os/budget.h"
#include "os/pages.h"
#include "os/random.h"

#include <string.h>

#define LEAST_BATCH_BYTES (256 * KIB)
enum { SPANS_PER_BATCH = 3 };
#define SLOW_HUGE_PAGE_NS (2 * NS_PER_MS)
#define FIRST_REST_BYTES (32 * MIB)
#define SHORT_REST_BYTES (256 * MIB)
#define LONGEST_REST_BYTES (1 * GIB)

/* An audit can spare the heap a whole batch only if it comes before the last one has run out. */
#define LOW_IDLE_BYTES (512 * KIB)

/* Large blocks seldom find an exact fit, so a few of their size may be idle too, in their zone. */
enum { IDLE_BLOCKS_ALLOWED = 2, RECYCLED_SHARE = 4 };

#define LARGE_BATCH_BYTES (1 * MIB)
#define LEAST_MOVED_BYTES (256 * KIB)
enum { MOST_DONORS = 2 };

static _Atomic size_t bytes_until_huge;

void backing_make_room(size_t size, bool large)
{
    store_relaxed(&heap_has_grown, true);
    size_t idle = load_relaxed(&allowance.idle_bytes);
    size_t purged = 0;
    if (large && option(purge)) {
        purged = zone_purge(&span_zone,
                            min_size(size, excess(load_relaxed(&span_zone.idle_bytes), idle)));
        idle = max_size(idle, min_size(size * IDLE_BLOCKS_ALLOWED,
                                       load_relaxed(&allowance.recycled_bytes) / RECYCLED_SHARE));
    }
    purged += usage_purge(min_size(excess(size, purged), excess(usage_idle_bytes(), idle)));
    if (segregation && purged < size)
        segregation->make_room(size - purged);
}

/* A huge page can take many milliseconds, if the kernel must compact memory or a hypervisor must
 * supply it. That loses what several quick ones save, and the next is likely to be slow too. So the
 * heap then grows a good way without, and twice as far after each slow one in a row. */
static bool populate_huge(uintptr_t start)
{
    static _Atomic size_t rest_bytes;
    uint64_t began = clock_ns(CLOCK_THREAD_CPUTIME_ID);
    bool huge = pages_populate_huge(start);
    size_t rest =
        clock_ns(CLOCK_THREAD_CPUTIME_ID) - began < SLOW_HUGE_PAGE_NS
            ? 0
            : clamp_size(2 * load_relaxed(&rest_bytes), FIRST_REST_BYTES, LONGEST_REST_BYTES);
    store_relaxed(&rest_bytes, rest);
    store_relaxed(&bytes_until_huge, rest);
    return huge;
}

static struct extent *take_batch(size_t size, size_t ahead_bytes)
{
    size_t resting = load_relaxed(&bytes_until_huge);
    store_relaxed(&bytes_until_huge, excess(resting, LEAST_BATCH_BYTES));
    bool huge = option(huge_pages) && ahead_bytes >= HUGE_PAGE_BYTES && !resting;
    size_t batch = huge ? HUGE_PAGE_BYTES : max_size(size, LEAST_BATCH_BYTES);
    size_t alignment = huge ? HUGE_PAGE_BYTES : 1;
    struct extent *extent =
        ahead_bytes ? zone_take(&span_zone, EXTENT_CLEAN, batch, alignment) : NULL;
    if (!extent)
        extent = zone_take(&span_zone, EXTENT_CLEAN, size, 1);
    if (!extent)
        extent = zone_map(&span_zone, batch, alignment);
    return extent ? extent : zone_map(&span_zone, size, 1);
}

bool backing_for_chunk(uintptr_t start, size_t size)
{
    backing_make_room(size, false);
    if (size == HUGE_PAGE_BYTES && option(huge_pages) &&
        load_relaxed(&bytes_until_huge) <= SHORT_REST_BYTES && populate_huge(start))
        return true;
    pages_keep_small(start, HUGE_PAGE_BYTES);
    pages_populate(start, size);
    return false;
}

struct extent *backing_for_span(size_t size, bool dense)
{
    zone_lock(&span_zone);
    struct extent *extent = zone_take(&span_zone, EXTENT_IDLE, size, 1);
    bool fresh = !extent;

    /* A heap of large blocks needs no batches of spans. */
    size_t ahead_bytes = dense ? min_size(load_relaxed(&allowance.batch_bytes),
                                          load_relaxed(&span_zone.top) / SPANS_PER_BATCH)
                               : 0;
    bool ahead = ahead_bytes >= LEAST_BATCH_BYTES;
    if (fresh)
        extent = take_batch(size, ahead_bytes);
    lock_release(&span_zone.lock);
    if (!fresh && load_relaxed(&span_zone.idle_bytes) < LOW_IDLE_BYTES)
        store_relaxed(&heap_has_grown, true);
    if (!fresh || !extent)
        return extent;

    backing_make_room(dense ? extent->size : size, false);
    if (extent->size == HUGE_PAGE_BYTES)
        populate_huge(extent->start);
    else if (ahead)
        pages_populate(extent->start, extent->size);
    zone_lock(&span_zone);
    struct extent *top = span_zone.scattered && extent->size > size && random_below(2)
                             ? zone_split(&span_zone, extent, extent->size - size)
                             : NULL;
    enum extent_kind rest = ahead ? EXTENT_IDLE : EXTENT_CLEAN;
    if (top) {
        zone_put(&span_zone, extent, rest);
        extent = top;
    }
    zone_trim(&span_zone, extent, size, rest);
    lock_release(&span_zone.lock);
    return extent;
}

static struct extent *take_unkept(size_t size, size_t alignment)
{
    struct extent *extent = zone_take(&large_zone, EXTENT_CLEAN, size, alignment);
    if (!extent && size < LARGE_BATCH_BYTES / 2 &&
        (extent = zone_map(&large_zone, LARGE_BATCH_BYTES, alignment)))
        zone_trim(&large_zone, extent, size, EXTENT_CLEAN);
    return extent ? extent : zone_map(&large_zone, size, alignment);
}

struct extent *backing_take_fresh(struct keeper *keeper, size_t size, size_t alignment)
{
    struct extent *extent = NULL;
    for (enum extent_kind kind = EXTENT_CLEAN; keeper && !extent && kind <= EXTENT_HOLE; kind++)
        extent = zone_take_kept(&large_zone, keeper, kind, size, alignment);
    if (!extent && (extent = take_unkept(size, alignment)) && (extent->keeper = keeper)) {
        keeper->bytes += extent->size;
        keeper->turn = extent->start + extent->size;
    }
    return extent;
}

bool backing_can_move(void)
{
    return option(move_pages) && !budget_is_short() && pages_can_move();
}

bool backing_worth_moving(size_t size)
{
    return size >= LEAST_MOVED_BYTES && !load_relaxed(&heap_tampered_with) && backing_can_move();
}

/* Idle extents that are too short for a fresh block give it their pages, which saves faults and
 * keeps them from lying unused. They go to its end, as realloc will move others to its start. */
void backing_for_large(const struct extent *block, bool zeroed)
{
    size_t lacking = block->size;
    for (int donors = 0;
         donors < MOST_DONORS && backing_worth_moving(lacking) && !defence(free_check); donors++) {
        zone_lock(&large_zone);
        struct extent *donor = zone_take_longest_idle(&large_zone, LEAST_MOVED_BYTES, lacking);
        lock_release(&large_zone.lock);
        if (!donor)
            break;
        lacking -= donor->size;
        bool moved = pages_move(donor->start, block->start + lacking, donor->size);
        if (zeroed) /* a stale write may have followed the wipe */
            memset((void *)(block->start + lacking), 0, donor->size);
        zone_give_back(&large_zone, donor, moved ? EXTENT_CLEAN : EXTENT_IDLE);
        if (!moved) {
            lacking = block->size;
            break;
        }
    }
    backing_make_room(lacking, true);
}
