#include "heap/large.h"

#include "base/options.h"
#include "heap/shadow.h"
#include "os/guard.h"
#include "os/pages.h"

#include <string.h>

/* Revoked blocks and holes each cost up to two of the kernel's 65,530 mappings. */
enum { MOST_BREAKS = 8192, REVOKED_PER_AUDIT = 2048, NEW_HOLES_TOLERATED = 16 };

enum { MOST_DONORS = 2, DROPPED_ONE_IN = 32 };

#define BATCH_BYTES (1 * MIB)
#define ALWAYS_WIPED_BYTES (64 * KIB)
#define LEAST_MOVED_BYTES (256 * KIB)
#define MOST_RECYCLED_BYTES (32 * MIB)

struct extent *large_quarantined, *large_partly_read;

static _Atomic size_t revoked, revoked_after_audit;

/* Pages are worth moving once the program has asked again for a size that it freed. */
static _Atomic size_t largest_freed, largest_recycled;

void large_init(void)
{
    zone_init(&large_zone, REGION_LARGE, REGION_LARGE_TAGS, page_bytes);
    large_zone.tables[1].region = REGION_LARGE_SHADOW;
    large_zone.tables[1].shift = LARGE_BIT_SHIFT + 3;
}

/* Locks: the zone's. */
static struct extent *take_fresh(size_t size, size_t alignment)
{
    struct extent *extent = zone_take(&large_zone, EXTENT_CLEAN, size, alignment);
    if (!extent && size < BATCH_BYTES / 2 &&
        (extent = zone_map(&large_zone, BATCH_BYTES, alignment)))
        zone_trim(&large_zone, extent, size, EXTENT_CLEAN);
    return extent ? extent : zone_map(&large_zone, size, alignment);
}

static void give_back(struct extent *extent, enum extent_kind kind)
{
    lock_acquire(&large_zone.lock);
    zone_put(&large_zone, extent, kind);
    lock_release(&large_zone.lock);
}

static bool worth_moving(size_t size)
{
    return size >= LEAST_MOVED_BYTES && option(move_pages) && !load_relaxed(&heap_tampered_with) &&
           !pages_short_of_mappings();
}

/* Idle extents that are too short for a fresh block give it their pages, which saves faults and
 * keeps them from lying unused. They go to its end, as realloc will move others to its start.
 * Returns how many bytes are still without. */
static size_t inherit_idle_pages(const struct extent *block, bool zeroed)
{
    size_t lacking = block->size;
    for (int donors = 0; donors < MOST_DONORS && worth_moving(lacking) && !defence(free_check);
         donors++) {
        lock_acquire(&large_zone.lock);
        struct extent *donor = zone_take_longest_idle(&large_zone, LEAST_MOVED_BYTES, lacking);
        lock_release(&large_zone.lock);
        if (!donor)
            break;
        lacking -= donor->size;
        bool moved = pages_move(donor->start, block->start + lacking, donor->size);
        if (zeroed) /* a stale write may have followed the wipe */
            memset((void *)(block->start + lacking), 0, donor->size);
        give_back(donor, moved ? EXTENT_CLEAN : EXTENT_IDLE);
        if (!moved)
            return block->size;
    }
    return lacking;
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
    lock_acquire(&large_zone.lock);
    struct extent *block = zone_take(&large_zone, EXTENT_IDLE, size, alignment);
    bool resident = block;
    if (block || (block = take_fresh(size, alignment))) {
        size = block->size;
        block->kind = EXTENT_LIVE;
        block->epoch = load_acquire(&heap_epoch);
        block->resident = resident;
        block->pointer_free = request.pool == POOL_POINTER_FREE;
        block->guarded = guarded;
        if (block->pointer_free || guarded)
            extent_link(&large_partly_read, block);
    }
    lock_release(&large_zone.lock);
    if (!block)
        return NULL;

    add_relaxed(&usage.allocated, size);
    if (size > load_relaxed(&largest_recycled) && size / 2 < load_relaxed(&largest_freed))
        store_relaxed(&largest_recycled, min_size(2 * size, MOST_RECYCLED_BYTES));
    if (!resident)
        usage_make_room(inherit_idle_pages(block, request.zeroed), true);
    else if (request.zeroed) /* a stale write may have followed the wipe */
        memset((void *)block->start, 0, size);
    for (size_t side = 0; guarded && side < COUNT(block->guards); side++)
        block->guards[side] = (uint8_t)guard_install(guard_page(block, side), page_bytes);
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

static bool is_zero(uintptr_t start, size_t size)
{
    const char *bytes = (const char *)start;
    return !bytes[0] && !memcmp(bytes, bytes + 1, size - 1);
}

/* A guess from a few pages, since wiping a block that was hardly used would fault it in. */
static bool looks_used(const struct extent *block)
{
    enum { SAMPLE_BYTES = 256 };
    if (block->resident || block->size <= ALWAYS_WIPED_BYTES)
        return true;
    for (size_t quarter = 2; quarter <= 3; quarter++)
        if (!is_zero(align_down(block->start + block->size / 4 * quarter, page_bytes),
                     SAMPLE_BYTES))
            return true;
    return false;
}

static void wipe(uintptr_t start, size_t size, bool resident)
{
    if (resident) {
        memset((void *)start, 0, size);
        return;
    }
    for (uintptr_t page = start; page < start + size; page += page_bytes)
        if (!is_zero(page, page_bytes))
            memset((void *)page, 0, page_bytes);
}

/* Saves the block's pages for a later one, at an address that nothing points to. */
static void recycle_pages(const struct extent *block)
{
    if (!worth_moving(block->size) || block->size > load_relaxed(&largest_recycled) ||
        load_relaxed(&large_zone.idle_bytes) >= 2 * MOST_RECYCLED_BYTES || !looks_used(block))
        return;

    /* Pieces that have moved never merge into one mapping again, so let some go. */
    static _Atomic unsigned turn;
    if (add_relaxed(&turn, 1) % DROPPED_ONE_IN == DROPPED_ONE_IN - 1)
        return;
    lock_acquire(&large_zone.lock);
    struct extent *home = take_fresh(block->size, 1);
    lock_release(&large_zone.lock);
    if (!home)
        return;
    bool moved = pages_move(block->start, home->start, block->size);
    bool clean = !moved && pages_discard(home->start, home->size);
    if (!clean)
        wipe(home->start, home->size, block->resident);
    give_back(home, clean ? EXTENT_CLEAN : EXTENT_IDLE);
}

static enum disposal take_pages_away(const struct extent *block, size_t breaks)
{
    if (block->size > load_relaxed(&largest_freed))
        store_relaxed(&largest_freed, min_size(block->size, MOST_RECYCLED_BYTES));
    recycle_pages(block);
    if (breaks < MOST_BREAKS && !pages_short_of_mappings() &&
        pages_revoke(block->start, block->size)) {
        add_relaxed(&revoked, 1);
        return DISPOSAL_REVOKED;
    }
    if (pages_guard(block->start, block->size))
        return DISPOSAL_GUARDED;
    return pages_discard(block->start, block->size) ? DISPOSAL_DISCARDED : DISPOSAL_RESIDENT;
}

static enum disposal dispose(const struct extent *block, size_t breaks)
{
    bool keep = option(on_free) == ON_FREE_KEEP, tampered = load_relaxed(&heap_tampered_with);
    bool unmap = option(unmap) && block->size > option(unmap_min);

    /* The next owner must not inherit protections or advice, and we must not trip over them. */
    if (tampered && (unmap || !keep) && pages_renew(block->start, block->size) && !unmap)
        return DISPOSAL_DISCARDED;
    enum disposal disposal = unmap ? take_pages_away(block, breaks) : DISPOSAL_RESIDENT;
    if (disposal != DISPOSAL_RESIDENT || keep)
        return disposal;
    if (option(unmap) && !looks_used(block) && pages_discard(block->start, block->size))
        return DISPOSAL_DISCARDED;
    wipe(block->start, block->size, block->resident);
    return DISPOSAL_RESIDENT;
}

/* Locks: the zone's, which this releases. No audit considers the block until its pages are dealt
 * with, so the system calls need no lock. */
static void quarantine_and_unlock(struct extent *block)
{
    size_t breaks = large_zone.holes + load_relaxed(&revoked), size = block->size;
    block->kind = EXTENT_TAKEN;
    lock_release(&large_zone.lock);

    for (size_t side = 0; block->guarded && side < COUNT(block->guards); side++)
        if (!guard_remove(guard_page(block, side), page_bytes, block->guards[side]))
            return; /* and is never reused */
    enum disposal disposal = dispose(block, breaks);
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
    if (large_around(to).reused) {
        memcpy((void *)to, (void *)from, size);
        return;
    }
    bool must_keep =
        option(on_free) == ON_FREE_KEEP && (!option(unmap) || size <= option(unmap_min));
    if (!must_keep && worth_moving(size) && pages_move(from, to, size))
        return;

    /* Passing over zeros leaves a sparse block sparse, and any page that did move in place. */
    for (size_t at = 0; at < size; at += page_bytes)
        if (!is_zero(from + at, page_bytes))
            memcpy((void *)(to + at), (void *)(from + at), page_bytes);
}

/* Returns the kind of free extent that the block has become, or EXTENT_QUARANTINED. */
static enum extent_kind restore(const struct extent *block)
{
    uintptr_t start = block->start;
    switch (block->disposal) {
    case DISPOSAL_REVOKED:
        if (!pages_unmap(start, block->size))
            return EXTENT_QUARANTINED;
        add_relaxed(&revoked, -1);
        return EXTENT_HOLE;
    case DISPOSAL_GUARDED:
        return pages_unguard(start, block->size) || pages_renew(start, block->size)
                   ? EXTENT_CLEAN
                   : EXTENT_QUARANTINED;
    case DISPOSAL_DISCARDED: /* again, because of stale writes */
        return pages_discard(start, block->size) ? EXTENT_CLEAN : EXTENT_IDLE;
    default:
        if (option(on_free) == ON_FREE_ZERO)
            return EXTENT_IDLE;
        if (load_relaxed(&heap_tampered_with) && pages_renew(start, block->size))
            return EXTENT_CLEAN;
        wipe(start, block->size, block->resident);
        return EXTENT_IDLE;
    }
}

/* Scraps between holes are too small for the blocks that left those holes, and would pile up, each
 * a mapping. Locks: the zone's. */
static void clear_scraps_now_and_then(void)
{
    static size_t holes_left;
    holes_left = min_size(holes_left, large_zone.holes);
    if (large_zone.holes < holes_left + holes_left / 4 + NEW_HOLES_TOLERATED)
        return;
    zone_widen_holes(&large_zone);
    holes_left = large_zone.holes;
}

bool large_release(struct extent *block)
{
    enum extent_kind kind = restore(block);
    if (kind == EXTENT_QUARANTINED)
        return false;
    if (block->disposal != DISPOSAL_RESIDENT)
        add_relaxed(&usage.unmapped, -block->size);
    lock_acquire(&large_zone.lock);
    extent_unlink(block);
    zone_put(&large_zone, block, kind);
    clear_scraps_now_and_then();
    lock_release(&large_zone.lock);
    return true;
}

bool large_any_revoked(void)
{
    return load_relaxed(&revoked);
}

void large_give_back_mappings(void)
{
    lock_acquire(&large_zone.lock);
    for (struct extent *block = large_quarantined; block; block = block->next) {
        if (block->disposal != DISPOSAL_REVOKED || !pages_reopen(block->start, block->size))
            continue;
        add_relaxed(&revoked, -1);
        block->disposal =
            pages_guard(block->start, block->size) ? DISPOSAL_GUARDED : DISPOSAL_DISCARDED;
    }
    lock_release(&large_zone.lock);
}

void large_note_audit(void)
{
    store_relaxed(&revoked_after_audit, load_relaxed(&revoked));
}

bool large_short_of_mappings(void)
{
    return load_relaxed(&revoked) > load_relaxed(&revoked_after_audit) + REVOKED_PER_AUDIT;
}
