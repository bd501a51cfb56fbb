#include "heap/retire.h"

#include "base/options.h"
#include "heap/backing.h"
#include "os/budget.h"
#include "os/guard.h"
#include "os/pages.h"
#include "os/protections.h"

#include <string.h>

#define ALWAYS_WIPED_BYTES (64 * KIB)
#define MOST_RECYCLED_BYTES (32 * MIB)
enum { DROPPED_ONE_IN = 32 };

/* Pages are worth moving once the program has asked again for a size that it freed. */
static _Atomic size_t largest_freed, largest_recycled;

void retire_note_demand(size_t size)
{
    if (size > load_relaxed(&largest_recycled) && size / 2 < load_relaxed(&largest_freed))
        store_relaxed(&largest_recycled, min_size(2 * size, MOST_RECYCLED_BYTES));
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
    if (!backing_worth_moving(block->size) || block->size > load_relaxed(&largest_recycled) ||
        load_relaxed(&large_zone.idle_bytes) >= 2 * MOST_RECYCLED_BYTES || !looks_used(block))
        return;

    /* Pieces that have moved never merge into one mapping again, so let some go. */
    static _Atomic unsigned turn;
    if (add_relaxed(&turn, 1) % DROPPED_ONE_IN == DROPPED_ONE_IN - 1)
        return;
    lock_acquire(&large_zone.lock);
    struct extent *home = backing_take_fresh(block->keeper, block->size, 1);
    lock_release(&large_zone.lock);
    if (!home)
        return;
    bool moved = pages_move(block->start, home->start, block->size);
    bool clean = !moved && pages_discard(home->start, home->size);
    if (!clean)
        wipe(home->start, home->size, block->resident);
    zone_give_back(&large_zone, home, clean ? EXTENT_CLEAN : EXTENT_IDLE);
}

static enum disposal take_pages_away(struct extent *block)
{
    if (block->size > load_relaxed(&largest_freed))
        store_relaxed(&largest_freed, min_size(block->size, MOST_RECYCLED_BYTES));
    recycle_pages(block);
    if ((block->guard = (uint8_t)guard_install(block->start, block->size, true)))
        return DISPOSAL_GUARDED;
    return pages_discard(block->start, block->size) ? DISPOSAL_DISCARDED : DISPOSAL_RESIDENT;
}

enum disposal retire_dispose(struct extent *block)
{
    bool keep = option(on_free) == ON_FREE_KEEP, tampered = load_relaxed(&heap_tampered_with);
    bool unmap = protects(tags) || (option(unmap) && block->size > option(unmap_min));

    /* The next owner must not inherit protections or advice, and we must not trip over them. */
    if (tampered && (unmap || !keep) && pages_renew(block->start, block->size) && !unmap)
        return DISPOSAL_DISCARDED;
    enum disposal disposal = unmap ? take_pages_away(block) : DISPOSAL_RESIDENT;
    if (disposal != DISPOSAL_RESIDENT || keep)
        return disposal;
    if (option(unmap) && !looks_used(block) && pages_discard(block->start, block->size))
        return DISPOSAL_DISCARDED;
    wipe(block->start, block->size, block->resident);
    return DISPOSAL_RESIDENT;
}

void retire_carry(uintptr_t from, uintptr_t to, size_t size)
{
    bool must_keep =
        option(on_free) == ON_FREE_KEEP && (!option(unmap) || size <= option(unmap_min));
    if (!must_keep && backing_worth_moving(size) && pages_move(from, to, size))
        return;

    /* Passing over zeros leaves a sparse block sparse, and any page that did move in place. */
    for (size_t at = 0; at < size; at += page_bytes)
        if (!is_zero(from + at, page_bytes))
            memcpy((void *)(to + at), (void *)(from + at), page_bytes);
}

enum extent_kind retire_restore(const struct extent *block)
{
    uintptr_t start = block->start;
    switch (block->disposal) {
    case DISPOSAL_GUARDED:
        if (block->guard != GUARD_REVOKED)
            return guard_remove(start, block->size, block->guard) ? EXTENT_CLEAN
                                                                  : EXTENT_QUARANTINED;
        if (!pages_unmap(start, block->size))
            return EXTENT_QUARANTINED;
        budget_spend(ON_REVOKED, -1);
        return EXTENT_HOLE;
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
