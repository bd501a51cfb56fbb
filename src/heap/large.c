#include "heap/large.h"

#include "heap/backing.h"
#include "heap/segregation.h"
#include "heap/shadow.h"
#include "heap/size_class.h"
#include "os/budget.h"
#include "os/guard.h"
#include "os/pages.h"
#include "os/protections.h"

#include <string.h>

struct extent *large_quarantined, *large_partly_read;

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
        block->kind = EXTENT_LIVE;
        block->epoch = load_acquire(&heap_epoch);
        block->resident = resident;
        block->pointer_free = request.pool == POOL_POINTER_FREE;
        block->guarded = guarded;
        if (block->pointer_free || guarded)
            extent_link(&large_partly_read, block);
        if (classes.gap_bytes || protects(tags))
            zone_put_up_signposts(&large_zone, block);
    }
    lock_release(&large_zone.lock);
    if (!block)
        return NULL;

    add_relaxed(&usage.allocated, size);
    retire_note_demand(size);
    if (!resident)
        backing_for_large(block, request.zeroed);
    else if (request.zeroed) /* a stale write may have followed the wipe */
        memset((void *)block->start, 0, size);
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
    enum disposal disposal = retire_dispose(block);
    add_relaxed(disposal == DISPOSAL_RESIDENT ? &usage.freed_resident : &usage.freed_unmapped,
                size);
    if (disposal != DISPOSAL_RESIDENT)
        add_relaxed(&usage.unmapped, size);

    lock_acquire(&large_zone.lock);
    block->kind = EXTENT_QUARANTINED;
    block->disposal = (uint8_t)disposal;
    extent_link(&large_quarantined, block);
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
    bool fits = size <= old_size || zone_extend(&large_zone, block, size - old_size);
    size_t growth = block->size - old_size;
    block->resident &= !growth;
    lock_release(&large_zone.lock);
    add_relaxed(&usage.allocated, growth);
    return fits;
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

void large_give_back_mappings(void)
{
    lock_acquire(&large_zone.lock);
    struct extent *block = large_quarantined; /* only an audit changes the rest of the list */
    lock_release(&large_zone.lock);
    for (; block && budget_is_short(); block = block->next)
        if (block->disposal == DISPOSAL_GUARDED && block->guard == GUARD_REVOKED &&
            guard_remove(block->start, block->size, GUARD_REVOKED) &&
            !(block->guard = (uint8_t)guard_install(block->start, block->size, true)))
            block->disposal = DISPOSAL_DISCARDED;
}
