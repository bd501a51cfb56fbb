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

struct extent *large_quarantined, *large_dormant, *large_partly_read;

/* Any thread pushes, and an audit takes them all. */
static OWN_LINE struct extent *_Atomic newly_freed;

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

/* Locks: the zone's, unless the block is a plain one in a plain heap. */
static void begin_life(struct extent *block, bool pointer_free, bool guarded, bool resident)
{
    block->epoch = load_acquire(&heap_epoch);
    block->resident = resident;
    block->pointer_free = pointer_free;
    block->guarded = guarded;
    block->disposal = DISPOSAL_RESIDENT;
    block->audits = 0;
    block->piece_pages = block->asked_pages = 0;
    extent_become(block, EXTENT_LIVE);
    if (block->pointer_free || guarded)
        extent_link(&large_partly_read, block);
    if (classes.gap_bytes || protects(tags))
        zone_put_up_signposts(&large_zone, block);
}

void large_hand_out(struct extent *block, bool resident, bool zeroed)
{
    begin_life(block, false, false, resident);
    if (zeroed && (resident || !shed(block->start, block->size, SHED_PAGES)))
        retire_wipe(block->start, block->size); /* a stale write may have followed the wipe */
}

static struct extent *take_idle(struct keeper *keeper, size_t size, size_t alignment)
{
    return keeper ? zone_take_kept(&large_zone, keeper, EXTENT_IDLE, size, alignment)
                  : zone_take(&large_zone, EXTENT_IDLE, size, alignment);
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
    zone_lock(&large_zone);
    struct extent *block = take_idle(keeper, size, alignment);
    bool resident = block;
    if (block || (block = backing_take_fresh(keeper, size, alignment)))
        begin_life(block, request.pool == POOL_POINTER_FREE, guarded, resident);
    lock_release(&large_zone.lock);
    if (!block)
        return NULL;

    add_relaxed(&usage.allocated, block->size);
    retire_note_demand(block->size);
    if (resident && request.zeroed) /* a stale write may have followed the wipe */
        retire_wipe(block->start, block->size);
    if (!resident)
        backing_for_large(block, request.zeroed);
    for (size_t side = 0; guarded && side < COUNT(block->guards); side++)
        block->guards[side] = (uint8_t)guard_install(guard_page(block, side), page_bytes, false);
    return (void *)block->start;
}

static struct block describe(struct extent *extent, uintptr_t address)
{
    size_t piece = large_piece_bytes(extent);
    size_t before = min_size((address - extent->start) / piece, extent->size / piece - 1) * piece;
    return (struct block){
        .start = extent->start + before,
        .size = extent->asked_pages ? extent->asked_pages * page_bytes : piece,
        .state = extent->kind == EXTENT_LIVE ? SLOT_LIVE : SLOT_QUARANTINED,
        .pool = extent->pointer_free ? POOL_POINTER_FREE : POOL_ORDINARY,
        .large = true,
        .reused = extent->resident,
        .record = extent,
    };
}

/* Needs no lock, since descriptors and tags are never unmapped. */
static struct extent *live_at(uintptr_t start)
{
    struct extent *block = start % page_bytes ? NULL : zone_extent_at(&large_zone, start);
    return block && block->kind == EXTENT_LIVE ? block : NULL;
}

struct block large_around(uintptr_t address)
{
    struct extent *extent = live_at(address);
    if (extent)
        return describe(extent, address);
    struct block block = {0};
    lock_acquire(&large_zone.lock);
    extent = zone_extent_around(&large_zone, address);
    if (extent && extent->kind >= EXTENT_TAKEN && extent->kind <= EXTENT_QUARANTINED)
        block = describe(extent, address);
    lock_release(&large_zone.lock);
    return block;
}

struct extent *large_claim(uintptr_t start)
{
    struct extent *block = live_at(start);
    if (!block ||
        !atomic_compare_exchange_strong(&block->kind, &(uint8_t){EXTENT_LIVE}, EXTENT_TAKEN))
        return NULL;
    if (block->start != start) { /* the descriptor has gone to another block meanwhile */
        extent_become(block, EXTENT_LIVE);
        return NULL;
    }
    if (block->pointer_free || block->guarded) {
        lock_acquire(&large_zone.lock);
        extent_unlink(block);
        lock_release(&large_zone.lock);
    }
    return block;
}

void large_leave_to_audits(struct extent *block, enum disposal disposal)
{
    block->disposal = (uint8_t)disposal;
    extent_become(block, EXTENT_QUARANTINED);
    block->next = load_relaxed(&newly_freed);
    while (!atomic_compare_exchange_weak(&newly_freed, &block->next, block))
        continue;
}

size_t large_quarantine(struct extent *block)
{
    for (size_t side = 0; block->guarded && side < COUNT(block->guards); side++)
        if (!guard_remove(guard_page(block, side), page_bytes, block->guards[side]))
            return 0; /* and is never reused */
    enum disposal disposal =
        block->disposal == DISPOSAL_UNMAPPED ? DISPOSAL_UNMAPPED : retire_dispose(block);
    size_t resident = disposal == DISPOSAL_RESIDENT ? block->size : 0;
    if (!resident)
        usage_count_freed_bare(block->size);
    large_leave_to_audits(block, disposal);
    return resident;
}

void large_gather_freed(void)
{
    for (struct extent *block = atomic_exchange(&newly_freed, NULL), *next; block; block = next) {
        next = block->next;
        extent_link(&large_quarantined, block);
    }
}

/* A block that was freed with its pages has lost them. */
static void count_retired(size_t size)
{
    add_relaxed(&usage.retired, size);
    usage_count_shed(size, 0, 0);
}

bool large_resize(uintptr_t start, size_t size)
{
    struct extent *block = size <= large_zone.capacity ? live_at(start) : NULL;
    if (!block)
        return false;
    size = align_up(size, page_bytes);
    size_t old_size = block->size;
    zone_lock(&large_zone);
    block->asked_pages = 0;
    struct extent *tail = zone_split(&large_zone, block, size);
    if (tail) {
        extent_become(tail, EXTENT_TAKEN);
        lock_release(&large_zone.lock);
        usage_count_freed(large_quarantine(tail));
        return true;
    }
    size_t idle = load_relaxed(&large_zone.idle_bytes);
    bool fits = size <= old_size || zone_extend(&large_zone, block, size - old_size);
    size_t growth = block->size - old_size;
    size_t fresh = excess(growth, excess(idle, load_relaxed(&large_zone.idle_bytes)));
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
    struct extent *block = live_at(start), *moved = NULL;
    zone_lock(&large_zone);
    if (block && !block->keeper && !block->guarded &&
        (moved = zone_relocate(&large_zone, block, align_up(size, page_bytes)))) {
        begin_life(moved, block->pointer_free, false, false);
        block->disposal = DISPOSAL_UNMAPPED;
        add_relaxed(&usage.allocated, moved->size);
    }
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

static struct extent *released[FREE_KINDS];

bool large_release(struct extent *block)
{
    enum extent_kind kind = retire_restore(block);
    if (kind == EXTENT_QUARANTINED)
        return false;
    extent_unlink(block);
    extent_link(&released[kind], block);
    return true;
}

void large_hand_back_released(void)
{
    size_t bytes = 0, unmapped = 0;
    lock_acquire(&large_zone.lock);
    for (enum extent_kind kind = 0; kind < FREE_KINDS; kind++)
        for (struct extent *block; (block = released[kind]);) {
            bytes += block->size;
            unmapped += block->disposal == DISPOSAL_RESIDENT ? 0 : block->size;
            extent_unlink(block);
            zone_put(&large_zone, block, kind);
        }
    lock_release(&large_zone.lock);
    add_relaxed(&usage.released, bytes);
    add_relaxed(&usage.unmapped, -unmapped);
    zone_widen_holes(&large_zone);
}

bool large_hold(struct extent *block, bool may_sleep)
{
    if (block->audits < AUDITS_UNTIL_STUCK)
        return false;
    if (block->disposal == DISPOSAL_RESIDENT && retire_is_allowed() && option(unmap) &&
        shed(block->start, block->size, SHED_PAGES)) {
        count_retired(block->size);
        block->disposal = DISPOSAL_DISCARDED;
    }
    may_sleep &= block->disposal == DISPOSAL_DISCARDED || block->disposal == DISPOSAL_GUARDED;
    if (may_sleep) {
        extent_unlink(block);
        extent_link(&large_dormant, block);
    }
    return may_sleep;
}

void large_give_back_mappings(void)
{
    large_gather_freed();
    struct extent *lists[] = {large_quarantined, large_dormant};
    for (size_t i = 0; i < COUNT(lists); i++)
        for (struct extent *block = lists[i]; block && budget_is_short(); block = block->next)
            if (block->disposal == DISPOSAL_GUARDED && block->guard == GUARD_SEALED &&
                guard_remove(block->start, block->size, block->guard) &&
                !(block->guard = (uint8_t)guard_install(block->start, block->size, true)))
                block->disposal = DISPOSAL_DISCARDED;
}

static bool follows_live_block(const struct extent *block)
{
    lock_acquire(&large_zone.lock);
    bool follows = zone_extent_before(&large_zone, block)->kind == EXTENT_LIVE;
    lock_release(&large_zone.lock);
    return follows;
}

void large_unmap_quarantined(void)
{
    size_t holes = 0;
    large_gather_freed();
    for (struct extent *block = large_quarantined; block && holes < BUDGET_SHARE;
         block = block->next) {
        bool resident = block->disposal == DISPOSAL_RESIDENT;
        if (block->disposal == DISPOSAL_UNMAPPED || (resident && !retire_is_allowed()) ||
            !retire_unmap(block))
            continue;
        holes += follows_live_block(block);
        count_retired(resident ? block->size : 0);
    }
}
