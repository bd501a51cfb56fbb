#include "heap/backing.h"

#include "base/options.h"
#include "base/sys.h"
#include "heap/segregation.h"
#include "os/budget.h"
#include "os/pages.h"
#include "os/random.h"

#include <string.h>

/* A fault costs as much as ten scans of its page, so fresh memory comes in batches: a share of the
 * heap at first, and huge pages once one is small beside it. */
#define LEAST_BATCH_BYTES (256 * KIB)
#define POPULATE_FROM_BYTES (512 * KIB)
#define HUGE_PAGES_FROM_BYTES (8 * MIB)
#define SLOW_HUGE_PAGE_NS (2 * NS_PER_MS)
#define SHORT_REST_BYTES (16 * MIB)
#define LONGEST_REST_BYTES (1 * GIB)

/* So much may be idle in the ordinary course of reuse. */
#define IDLE_ALLOWANCE_BYTES (2 * MIB)
enum { IDLE_ALLOWANCE_SHARE = 16 };

/* An audit can spare the heap a whole batch only if it comes before the last one has run out. */
#define LOW_IDLE_BYTES (512 * KIB)

/* Large blocks seldom find an exact fit, so a few of their size may be idle too, in their zone. */
#define MOST_SIZE_ALLOWED_FOR (8 * MIB)
enum { IDLE_BLOCKS_ALLOWED = 2 };

#define LARGE_BATCH_BYTES (1 * MIB)
#define LEAST_MOVED_BYTES (256 * KIB)
enum { MOST_DONORS = 2 };

static _Atomic size_t bytes_until_huge;

void backing_make_room(size_t size, bool large)
{
    store_relaxed(&heap_has_grown, true);
    size_t allowance = max_size(IDLE_ALLOWANCE_BYTES, usage_heap_bytes() / IDLE_ALLOWANCE_SHARE);
    size_t purged = 0;
    if (large && option(purge)) {
        purged = zone_purge(&span_zone,
                            min_size(size, excess(load_relaxed(&span_zone.idle_bytes), allowance)));
        allowance =
            max_size(allowance, min_size(size, MOST_SIZE_ALLOWED_FOR) * IDLE_BLOCKS_ALLOWED);
    }
    purged += usage_purge(min_size(excess(size, purged), excess(usage_idle_bytes(), allowance)));
    if (segregation && purged < size)
        segregation->make_room(size - purged);
}

/* A huge page can take many milliseconds, if the kernel must compact memory or a hypervisor must
 * supply it. After each slow one in a row, the heap grows twice as far without. */
static bool populate_huge(uintptr_t start)
{
    static _Atomic size_t rest_bytes;
    uint64_t began = clock_ns(CLOCK_THREAD_CPUTIME_ID);
    bool huge = pages_populate_huge(start);
    size_t rest =
        clock_ns(CLOCK_THREAD_CPUTIME_ID) - began < SLOW_HUGE_PAGE_NS
            ? 0
            : clamp_size(2 * load_relaxed(&rest_bytes), HUGE_PAGE_BYTES, LONGEST_REST_BYTES);
    store_relaxed(&rest_bytes, rest);
    store_relaxed(&bytes_until_huge, rest);
    return huge;
}

static struct extent *take_batch(size_t size, size_t heap_bytes)
{
    size_t resting = load_relaxed(&bytes_until_huge);
    store_relaxed(&bytes_until_huge, excess(resting, LEAST_BATCH_BYTES));
    bool huge = option(huge_pages) && heap_bytes >= HUGE_PAGES_FROM_BYTES && !resting;
    size_t batch = huge ? HUGE_PAGE_BYTES : max_size(size, LEAST_BATCH_BYTES);
    size_t alignment = huge ? HUGE_PAGE_BYTES : 1;
    struct extent *extent =
        heap_bytes ? zone_take(&span_zone, EXTENT_CLEAN, batch, alignment) : NULL;
    if (!extent)
        extent = zone_take(&span_zone, EXTENT_CLEAN, size, 1);
    if (!extent)
        extent = zone_map(&span_zone, batch, alignment);
    return extent ? extent : zone_map(&span_zone, size, 1);
}

struct extent *backing_huge_page(void)
{
    if (!option(huge_pages) || load_relaxed(&bytes_until_huge) > SHORT_REST_BYTES)
        return NULL;
    lock_acquire(&span_zone.lock);
    struct extent *extent = zone_take_bare(&span_zone, HUGE_PAGE_BYTES, HUGE_PAGE_BYTES);
    lock_release(&span_zone.lock);
    if (!extent || populate_huge(extent->start))
        return extent;
    zone_give_back(&span_zone, extent, EXTENT_IDLE);
    return NULL;
}

struct extent *backing_for_span(size_t size, bool dense)
{
    lock_acquire(&span_zone.lock);
    struct extent *extent = zone_take(&span_zone, EXTENT_IDLE, size, 1);
    bool fresh = !extent;
    size_t heap_bytes =
        fresh && dense ? min_size(usage_live_bytes(), load_relaxed(&span_zone.top)) : 0;
    if (fresh)
        extent = take_batch(size, heap_bytes);
    lock_release(&span_zone.lock);
    if (!fresh && load_relaxed(&span_zone.idle_bytes) < LOW_IDLE_BYTES)
        store_relaxed(&heap_has_grown, true);
    if (!fresh || !extent)
        return extent;

    backing_make_room(dense ? extent->size : size, false);
    if (extent->size == HUGE_PAGE_BYTES)
        populate_huge(extent->start);
    else if (heap_bytes >= POPULATE_FROM_BYTES)
        pages_populate(extent->start, extent->size);
    lock_acquire(&span_zone.lock);
    struct extent *top = span_zone.scattered && extent->size > size && random_below(2)
                             ? zone_split(&span_zone, extent, extent->size - size)
                             : NULL;
    enum extent_kind rest = heap_bytes >= POPULATE_FROM_BYTES ? EXTENT_IDLE : EXTENT_CLEAN;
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
    return option(move_pages) && budget_allows(ON_MOVES) && pages_can_move();
}

bool backing_worth_moving(size_t size)
{
    return size >= LEAST_MOVED_BYTES && option(move_pages) && !load_relaxed(&heap_tampered_with) &&
           !budget_is_short();
}

/* Idle extents that are too short for a fresh block give it their pages, which saves faults and
 * keeps them from lying unused. They go to its end, as realloc will move others to its start. */
void backing_for_large(const struct extent *block, bool zeroed)
{
    size_t lacking = block->size;
    for (int donors = 0;
         donors < MOST_DONORS && backing_worth_moving(lacking) && !defence(free_check); donors++) {
        lock_acquire(&large_zone.lock);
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
