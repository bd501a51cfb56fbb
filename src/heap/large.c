#include "heap/large.h"

#include "base/options.h"
#include "heap/backing.h"
#include "heap/segregation.h"
#include "heap/shadow.h"
#include "heap/size_class.h"
#include "os/budget.h"
#include "os/guard.h"
#include "os/pages.h"
#include "os/protections.h"
#include "os/work.h"

#include <string.h>

/* Freed blocks that are too short to move one by one do so side by side, unless plenty is idle. */
#define SCRAP_BYTES (128 * KIB)
#define LONG_RUN_BYTES (1 * MIB)
#define MOST_RUN_BYTES (2 * MIB)
#define PLENTY_IDLE_BYTES (8 * MIB)

struct extent *large_quarantined, *large_dormant, *large_partly_read;

void large_init(void)
{
    zone_init(&large_zone, REGION_LARGE, REGION_LARGE_TAGS, page_bytes);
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

void *large_allocate(struct request request, bool guarded)
{
    size_t size = request.size, alignment = request.alignment;
    if (size > large_zone.capacity || alignment > large_zone.capacity)
        return NULL;
    size = align_up(size, page_bytes);
    struct keeper *keeper = NULL;
    if (segregation && !(keeper = segregation->keeper()))
        return NULL;
    lock_acquire(&large_zone.lock);
    struct extent *block = keeper
                               ? zone_take_kept(&large_zone, keeper, EXTENT_IDLE, size, alignment)
                               : zone_take(&large_zone, EXTENT_IDLE, size, alignment);
    bool resident = block;
    if (block || (block = backing_take_fresh(keeper, size, alignment))) {
        size = block->size;
        begin_life(block, request.pool == POOL_POINTER_FREE, guarded, resident);
    }
    lock_release(&large_zone.lock);
    if (!block)
        return NULL;

    add_relaxed(&usage.allocated, size);
    retire_note_demand(size);
    if (!resident)
        backing_for_large(block, request.zeroed);
    else if (request.zeroed) /* a stale write may have followed the wipe */
        retire_wipe(block->start, size);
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

/* A freed block that no audit has in hand, or an idle scrap that would otherwise part two. */
static bool can_join_run(const struct extent *extent)
{
    if (extent && extent->kind == EXTENT_IDLE)
        return extent->size < SCRAP_BYTES;
    return extent && extent->kind == EXTENT_QUARANTINED && !extent->audits &&
           extent->disposal == DISPOSAL_RESIDENT;
}

static bool may_join_later(const struct extent *extent)
{
    return extent && (extent->kind == EXTENT_LIVE || extent->kind == EXTENT_IDLE);
}

struct run_of_blocks {
    struct extent *first; /* linked by `next`; NULL if there is no run */
    size_t bytes, freed_bytes;
};

/* Takes the freed neighbours of a block out of quarantine, if with it they make a run that is long,
 * or as long as it will get. Locks: the zone's. */
static struct run_of_blocks gather_run(struct extent *block)
{
    struct run_of_blocks run = {block, block->size, 0}, none = {0};
    if (block->size > option(unmap_min) || block->keeper || block->guarded || !option(unmap) ||
        block->disposal != DISPOSAL_RESIDENT || !retire_is_allowed() || protects(tags) ||
        load_relaxed(&heap_tampered_with) ||
        load_relaxed(&large_zone.idle_bytes) >= PLENTY_IDLE_BYTES)
        return none;
    struct extent *before, *after;
    for (; can_join_run(before = zone_extent_before(&large_zone, run.first)) &&
           run.bytes < MOST_RUN_BYTES;
         run.first = before)
        run.bytes += before->size;
    while (can_join_run(after = zone_extent_at(&large_zone, run.first->start + run.bytes)) &&
           run.bytes < MOST_RUN_BYTES)
        run.bytes += after->size;
    bool carving = !block->resident && after && after->kind == EXTENT_CLEAN;
    if (run.bytes <
        (carving || may_join_later(before) || may_join_later(after) ? LONG_RUN_BYTES : SCRAP_BYTES))
        return none;
    for (struct extent *each = run.first; each; each = each->next) {
        if (each->kind == EXTENT_IDLE) {
            zone_take_whole(&large_zone, each);
            each->disposal = DISPOSAL_NOT_FREED;
        } else {
            run.freed_bytes += each->size;
        }
        if (each->kind == EXTENT_QUARANTINED)
            extent_unlink(each);
        each->kind = EXTENT_TAKEN;
        uintptr_t end = each->start + each->size;
        each->next = end < run.first->start + run.bytes ? zone_extent_at(&large_zone, end) : NULL;
    }
    return run;
}

/* Locks: the zone's, which this releases. No audit considers the block until its pages are dealt
 * with, so the system calls need no lock. */
static void quarantine_and_unlock(struct extent *block)
{
    size_t size = block->size;
    block->kind = EXTENT_TAKEN;
    block->next = NULL;
    struct run_of_blocks run = block->resident ? gather_run(block) : (struct run_of_blocks){0};
    lock_release(&large_zone.lock);

    for (size_t side = 0; block->guarded && side < COUNT(block->guards); side++)
        if (!guard_remove(guard_page(block, side), page_bytes, block->guards[side]))
            return; /* and is never reused */
    bool used = block->disposal != DISPOSAL_UNMAPPED && retire_looks_used(block);
    if (used && !block->resident) {
        lock_acquire(&large_zone.lock);
        run = gather_run(block);
        lock_release(&large_zone.lock);
    }
    bool retired = run.first && retire_together(run.first->start, run.bytes);
    enum disposal disposal = retired || block->disposal == DISPOSAL_UNMAPPED
                                 ? block->disposal
                                 : retire_dispose(block, used);
    add_relaxed(disposal == DISPOSAL_RESIDENT ? &usage.freed_resident : &usage.freed_unmapped,
                size);
    if (retired)
        retire_count(run.freed_bytes, run.bytes, 0);
    if (retired || disposal != DISPOSAL_RESIDENT)
        add_relaxed(&usage.unmapped, retired ? run.freed_bytes : size);

    lock_acquire(&large_zone.lock);
    block->disposal = (uint8_t)disposal;
    for (struct extent *each = run.first ? run.first : block, *next; each; each = next) {
        next = each->next;
        if (each->disposal == DISPOSAL_NOT_FREED) {
            zone_put(&large_zone, each, retired ? EXTENT_CLEAN : EXTENT_IDLE);
            continue;
        }
        each->kind = EXTENT_QUARANTINED;
        each->disposal = retired ? DISPOSAL_DISCARDED : each->disposal;
        extent_link(&large_quarantined, each);
    }
    lock_release(&large_zone.lock);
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

bool large_release(struct extent *block)
{
    enum extent_kind kind = retire_restore(block);
    if (kind == EXTENT_QUARANTINED)
        return false;
    if (block->disposal != DISPOSAL_RESIDENT)
        add_relaxed(&usage.unmapped, -block->size);
    lock_acquire(&large_zone.lock);
    extent_unlink(block);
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
                   pages_discard(block->start, block->size);
    if (dropped) {
        retire_count(block->size, 0, 0);
        add_relaxed(&usage.unmapped, block->size);
    }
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
            if (block->disposal == DISPOSAL_GUARDED && block->guard == GUARD_SEALED &&
                guard_remove(block->start, block->size, GUARD_SEALED) &&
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
        retire_count(resident ? block->size : 0, 0, 0);
        add_relaxed(&usage.unmapped, resident ? block->size : 0);
    }
    lock_release(&large_zone.lock);
}
