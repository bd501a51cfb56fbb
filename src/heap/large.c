#include "heap/large.h"

#include "base/options.h"
#include "heap/backing.h"
#include "heap/segregation.h"
#include "heap/shadow.h"
#include "heap/shed.h"
#include "heap/size_class.h"
#include "os/budget.h"
#include "os/guard.h"
#include "os/pages.h"
#include "os/protections.h"
#include "os/work.h"

#include <string.h>

/* Released buffers may keep as many pages as they could have in quarantine. */
#define LEAST_STALE_BYTES (16 * MIB)
enum { HEAP_PER_STALE_BYTE = 4 };

struct extent *large_quarantined, *large_dormant, *large_partly_read;
static size_t last_sparse_size[2]; /* below and above unmap_min; guarded by the lock of the zone */

static _Atomic bool stale_fell_short;
static _Atomic size_t stale_blocks; /* about so many wait with a page each */
static size_t stale_blocks_after_audit;

void large_init(void)
{
    zone_init(&large_zone, REGION_LARGE, REGION_LARGE_TAGS, page_bytes);
    large_zone.keeps_stale_apart = retire_is_allowed();
    large_zone.rotating = protects(tags); /* in place of tags, which large blocks lack */
    large_zone.tables[1].region = REGION_LARGE_SHADOW;
    large_zone.tables[1].shift = LARGE_BIT_SHIFT + 3;
}

static uintptr_t guard_page(const struct extent *block, size_t side)
{
    return side ? block->start + block->size - page_bytes : block->start;
}

/* Locks: the zone's. */
static void begin_life(struct extent *block, bool pointer_free, bool guarded, bool resident)
{
    block->kind = EXTENT_LIVE;
    block->epoch = load_acquire(&heap_epoch);
    block->resident = resident;
    block->pointer_free = pointer_free;
    block->guarded = guarded;
    block->disposal = DISPOSAL_RESIDENT;
    block->audits = 0;
    if (block->pointer_free || guarded)
        extent_link(&large_partly_read, block);
    if (classes.gap_bytes || protects(tags))
        zone_put_up_signposts(&large_zone, block);
}

/* Cutting up a longer one would lose the place of its pages. Locks: the zone's. */
static struct extent *take_stale(size_t size, size_t alignment)
{
    struct extent *block =
        alignment <= page_bytes ? zone_take_close_fit(&large_zone, EXTENT_STALE, size) : NULL;
    store_relaxed(&stale_blocks, excess(load_relaxed(&stale_blocks), block != NULL));
    return block;
}

/* Makes several such blocks side by side. Once freed they share a mapping, and are released
 * together. Locks: the zone's. */
static struct extent *take_batch_of_sparse(size_t size)
{
    enum { BLOCKS_PER_BATCH = 16 };
    size_t count = size == last_sparse_size[size > option(unmap_min)] ? BLOCKS_PER_BATCH : 1;
    last_sparse_size[size > option(unmap_min)] = size;
    struct extent *batch = backing_take_fresh(NULL, count * size, 1);
    for (struct extent *last;
         batch && --count && (last = zone_split(&large_zone, batch, count * size));)
        zone_put(&large_zone, last, EXTENT_STALE);
    if (batch)
        zone_trim(&large_zone, batch, size, EXTENT_CLEAN);
    return batch;
}

void *large_allocate(struct request request, bool guarded)
{
    size_t size = request.size, alignment = request.alignment;
    if (size > large_zone.capacity || alignment > large_zone.capacity)
        return NULL;
    size = align_up(size, page_bytes);
    struct keeper *keeper = NULL;
    if (segregation && !(keeper = segregation->keeper()))
        return NULL;
    bool sparse = retire_expects_sparse(size); /* and so has no use for idle pages */
    lock_acquire(&large_zone.lock);
    struct extent *block = sparse ? NULL
                           : keeper
                               ? zone_take_kept(&large_zone, keeper, EXTENT_IDLE, size, alignment)
                               : zone_take(&large_zone, EXTENT_IDLE, size, alignment);
    bool resident = block;
    bool stale =
        !block && !keeper && retire_keeps_few_pages() && (block = take_stale(size, alignment));
    if (sparse && !block && alignment <= page_bytes)
        block = take_batch_of_sparse(size);
    if (block || (block = backing_take_fresh(keeper, size, alignment))) {
        size = block->size;
        begin_life(block, request.pool == POOL_POINTER_FREE, guarded, resident);
    }
    lock_release(&large_zone.lock);
    if (!block)
        return NULL;

    add_relaxed(&usage.allocated, size);
    retire_note_demand(size);

    /* A stale write may have followed the wipe. */
    if (request.zeroed && (resident || (stale && !shed(block->start, size, SHED_PAGES))))
        retire_wipe(block->start, size);
    if (!resident && !stale)
        store_relaxed(&stale_fell_short, true);
    if (!resident && !sparse)
        backing_for_large(block, request.zeroed);
    else if (sparse && !stale)
        backing_make_room(size, true);
    for (size_t side = 0; guarded && side < COUNT(block->guards); side++)
        block->guards[side] = (uint8_t)guard_install(guard_page(block, side), page_bytes, false);
    return (void *)block->start;
}

struct block large_around(uintptr_t address)
{
    struct block block = {0};
    lock_acquire(&large_zone.lock);
    struct extent *extent = zone_extent_around(&large_zone, address);
    if (extent && extent->kind >= EXTENT_TAKEN && extent->kind <= EXTENT_QUARANTINED)
        block = (struct block){
            .start = extent->start,
            .size = extent->size,
            .state = extent->kind == EXTENT_LIVE ? SLOT_LIVE : SLOT_QUARANTINED,
            .pool = extent->pointer_free ? POOL_POINTER_FREE : POOL_ORDINARY,
            .large = true,
            .reused = extent->resident,
            .record = extent,
        };
    lock_release(&large_zone.lock);
    return block;
}

/* Locks: the zone's, which this releases. No audit considers the block until its pages are dealt
 * with, so the system calls need no lock. */
static void quarantine_and_unlock(struct extent *block)
{
    size_t size = block->size;
    block->kind = EXTENT_TAKEN;
    lock_release(&large_zone.lock);

    for (size_t side = 0; block->guarded && side < COUNT(block->guards); side++)
        if (!guard_remove(guard_page(block, side), page_bytes, block->guards[side]))
            return; /* and is never reused */
    struct footprint footprint =
        block->disposal == DISPOSAL_UNMAPPED ? (struct footprint){0} : retire_footprint(block);
    enum disposal disposal =
        block->disposal == DISPOSAL_UNMAPPED ? DISPOSAL_UNMAPPED : retire_dispose(block, footprint);
    add_relaxed(disposal == DISPOSAL_RESIDENT ? &usage.freed_resident : &usage.freed_unmapped,
                size);
    usage_count_shed(disposal == DISPOSAL_RESIDENT ? 0 : size, 0, 0);

    lock_acquire(&large_zone.lock);
    block->disposal = (uint8_t)disposal;
    block->kind = EXTENT_QUARANTINED;
    extent_link(&large_quarantined, block);
    lock_release(&large_zone.lock);
}

/* A block that was freed with its pages has lost them. */
static void count_retired(size_t size)
{
    add_relaxed(&usage.retired, size);
    usage_count_shed(size, 0, 0);
}

/* Takes the zone's lock, and keeps it if there is such a block. */
static struct extent *lock_live_block(uintptr_t start)
{
    lock_acquire(&large_zone.lock);
    struct extent *block = zone_extent_at(&large_zone, start);
    if (block && block->kind == EXTENT_LIVE)
        return block;
    lock_release(&large_zone.lock);
    return NULL;
}

bool large_quarantine(uintptr_t start)
{
    struct extent *block = lock_live_block(start);
    if (!block)
        return false;
    if (block->pointer_free || block->guarded)
        extent_unlink(block);
    quarantine_and_unlock(block);
    return true;
}

bool large_resize(uintptr_t start, size_t size)
{
    struct extent *block = size <= large_zone.capacity ? lock_live_block(start) : NULL;
    if (!block)
        return false;
    size = align_up(size, page_bytes);
    size_t old_size = block->size;
    struct extent *tail = zone_split(&large_zone, block, size);
    if (tail) {
        quarantine_and_unlock(tail);
        return true;
    }
    size_t idle = load_relaxed(&large_zone.idle_bytes);
    bool fits = size <= old_size || zone_extend(&large_zone, block, size - old_size);
    size_t growth = block->size - old_size;
    size_t fresh = growth - (idle - load_relaxed(&large_zone.idle_bytes));
    block->resident &= !growth;
    lock_release(&large_zone.lock);
    add_relaxed(&usage.allocated, growth);
    if (fresh)
        backing_make_room(fresh, true);
    return fits;
}

void *large_relocate(uintptr_t start, size_t size)
{
    enum { PATIENCE_S = 10 };
    if (size > large_zone.capacity || lock_any_held() || !work_begin(PATIENCE_S * NS_PER_S))
        return NULL;
    struct extent *block = lock_live_block(start), *moved = NULL;
    if (block && !block->keeper && !block->guarded &&
        (moved = zone_relocate(&large_zone, block, align_up(size, page_bytes)))) {
        begin_life(moved, block->pointer_free, false, false);
        block->disposal = DISPOSAL_UNMAPPED;
        add_relaxed(&usage.allocated, moved->size);
    }
    if (block)
        lock_release(&large_zone.lock);
    work_end();
    return moved ? (void *)moved->start : NULL;
}

void large_transfer(uintptr_t from, uintptr_t to, size_t size)
{
    if (large_around(to).reused)
        memcpy((void *)to, (void *)from, size);
    else
        retire_carry(from, to, size);
}

void large_vacate(void)
{
    store_relaxed(&stale_blocks, 0);
    zone_vacate(&large_zone);
}

void large_vacate_unwanted(void)
{
    enum { NEGLIGIBLE_SHARE = 4 };
    if (atomic_exchange(&stale_fell_short, false) &&
        load_relaxed(&stale_blocks) >= stale_blocks_after_audit / NEGLIGIBLE_SHARE)
        large_vacate();
}

void large_vacate_surplus(void)
{
    size_t most = max_size(LEAST_STALE_BYTES, usage_heap_bytes() / HEAP_PER_STALE_BYTE);
    if (!retire_keeps_few_pages() || load_relaxed(&stale_blocks) * page_bytes > most)
        large_vacate();
    stale_blocks_after_audit = load_relaxed(&stale_blocks);
}

void large_open(struct extent *first, size_t size, size_t count)
{
    if (!guard_remove(first->start, size, GUARD_SHUT))
        return;
    budget_spend(ON_SEALED, 1 - count);
    lock_acquire(&large_zone.lock);
    for (struct extent *each = first; count--;
         each = zone_extent_at(&large_zone, each->start + each->size))
        each->disposal = DISPOSAL_DISCARDED;
    lock_release(&large_zone.lock);
}

bool large_release(struct extent *block)
{
    enum extent_kind kind = retire_restore(block);
    if (kind == EXTENT_QUARANTINED)
        return false;
    if (block->disposal != DISPOSAL_RESIDENT)
        add_relaxed(&usage.unmapped, -block->size);
    lock_acquire(&large_zone.lock);
    extent_unlink(block);
    add_relaxed(&stale_blocks, kind == EXTENT_STALE);
    zone_put(&large_zone, block, kind);
    zone_widen_holes(&large_zone);
    lock_release(&large_zone.lock);
    return true;
}

bool large_hold(struct extent *block, bool may_sleep)
{
    if (block->audits < AUDITS_UNTIL_STUCK)
        return false;
    bool dropped = block->disposal == DISPOSAL_RESIDENT && retire_is_allowed() && option(unmap) &&
                   shed(block->start, block->size, SHED_PAGES);
    if (dropped)
        count_retired(block->size);
    lock_acquire(&large_zone.lock);
    block->disposal = dropped ? DISPOSAL_DISCARDED : block->disposal;
    may_sleep &= block->disposal == DISPOSAL_DISCARDED || block->disposal == DISPOSAL_GUARDED;
    if (may_sleep) {
        extent_unlink(block);
        extent_link(&large_dormant, block);
    }
    lock_release(&large_zone.lock);
    return may_sleep;
}

void large_give_back_mappings(void)
{
    lock_acquire(&large_zone.lock);
    struct extent *lists[] = {large_quarantined, large_dormant};
    for (size_t i = 0; i < COUNT(lists); i++)
        for (struct extent *block = lists[i]; block && budget_is_short(); block = block->next)
            if (block->disposal == DISPOSAL_GUARDED && block->guard >= GUARD_SEALED &&
                guard_remove(block->start, block->size, block->guard) &&
                !(block->guard = (uint8_t)guard_install(block->start, block->size, true)))
                block->disposal = DISPOSAL_DISCARDED;
    lock_release(&large_zone.lock);
}

void large_unmap_quarantined(void)
{
    size_t holes = 0;
    lock_acquire(&large_zone.lock);
    for (struct extent *block = large_quarantined; block && holes < BUDGET_SHARE;
         block = block->next) {
        bool resident = block->disposal == DISPOSAL_RESIDENT;
        const struct extent *before = zone_extent_before(&large_zone, block);
        if (block->disposal == DISPOSAL_UNMAPPED || (resident && !retire_is_allowed()) ||
            !retire_unmap(block))
            continue;
        holes += before->kind == EXTENT_LIVE;
        count_retired(resident ? block->size : 0);
    }
    lock_release(&large_zone.lock);
}
