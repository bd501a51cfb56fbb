#include "heap/retire.h"

#include "base/options.h"
#include "heap/backing.h"
#include "heap/segregation.h"
#include "heap/shed.h"
#include "heap/size_class.h"
#include "os/budget.h"
#include "os/guard.h"
#include "os/mte.h"
#include "os/pages.h"
#include "os/protections.h"

#include <string.h>

#define ALWAYS_WIPED_BYTES (32 * KIB)
#define MOST_RECYCLED_BYTES (32 * MIB) /* from which glibc faults a block in anew too */
enum { USED_PERCENT = 30, TRUSTED_ZEROS_ONE_IN = 16, SPARSE_CHECKED_ONE_IN = 32 };

/* Pieces that have moved never merge into one mapping again, so some are let go. */
enum { DROPPED_ONE_IN = 64 };

/* Pages are worth moving once the program has asked again for a size that it freed. */
static _Atomic size_t largest_freed, largest_recycled;

void retire_note_demand(size_t size)
{
    if (size > load_relaxed(&largest_recycled) && size / 2 < load_relaxed(&largest_freed))
        store_relaxed(&largest_recycled, min_size(2 * size, MOST_RECYCLED_BYTES));
}

enum { WIPE_BYTES = 4096 };

static bool is_zero(uintptr_t start, size_t size)
{
    static OWN_LINE char zeros[WIPE_BYTES];
    return !memcmp((const void *)start, zeros, size);
}

static size_t rest_of_piece(uintptr_t at, uintptr_t end)
{
    return min_size(WIPE_BYTES - at % WIPE_BYTES, end - at);
}

void retire_wipe(uintptr_t start, size_t size)
{
    for (uintptr_t at = start, piece; (piece = rest_of_piece(at, start + size)); at += piece)
        if (!is_zero(at, piece))
            memset((void *)at, 0, piece);
}

bool retire_is_allowed(void)
{
    return option(retire) && option(on_free) == ON_FREE_ZERO && !defence(free_check) &&
           !classes.gap_bytes && !mte_is_on();
}

struct extent *retire_move(struct zone *zone, uintptr_t start, size_t size, struct keeper *keeper)
{
    zone_lock(zone);
    struct extent *home =
        zone == &large_zone ? backing_take_fresh(keeper, size, 1) : zone_take_bare(zone, size, 1);
    lock_release(&zone->lock);
    if (!home || (home->size == size && pages_move(start, home->start, size)))
        return home;
    bool clean = shed(home->start, home->size, SHED_PAGES);
    if (!clean)
        retire_wipe(home->start, home->size);
    zone_give_back(zone, home, clean ? EXTENT_CLEAN : EXTENT_IDLE);
    return NULL;
}

bool retire_moved(uintptr_t start, size_t size)
{
    static THREAD_LOCAL uintptr_t last_end; /* inverted, or it would hold the next block */
    budget_spend(ON_MOVES, ~start != last_end);
    last_end = ~(start + size);
    return pages_vacate(start, size);
}

bool retire_unmap(struct extent *extent)
{
    if (!pages_unmap(extent->start, extent->size))
        return false;
    if (extent->disposal == DISPOSAL_GUARDED && extent->guard == GUARD_SEALED)
        budget_spend(ON_SEALED, -1);
    extent->disposal = DISPOSAL_UNMAPPED;
    return true;
}

static bool has_data_in_middle(const struct extent *block)
{
    enum { SAMPLE_BYTES = 256 };
    for (size_t quarter = 2; quarter <= 3; quarter++)
        if (!is_zero(align_down(block->start + block->size / 4 * quarter, page_bytes),
                     SAMPLE_BYTES))
            return true;
    return false;
}

static bool is_one_in(unsigned calls)
{
    static THREAD_LOCAL uint64_t state;
    return ((state += GOLDEN_RATIO) >> 32) % calls == 0;
}

/* How much of a large block was used. Wiping or moving one that hardly was would fault it in. */
struct footprint {
    bool used;          /* a guess */
    uint8_t head_pages; /* that were touched, at its start */
};

static struct footprint footprint_of(const uint8_t *present, size_t count)
{
    struct footprint footprint = {0};
    size_t found = 0;
    for (size_t page = 0; page < count; page++)
        found += present[page] & 1;
    footprint.used = 100 * found > USED_PERCENT * count;
    while (footprint.head_pages < min_size(count, MOST_HEAD_PAGES) &&
           present[footprint.head_pages] & 1)
        footprint.head_pages++;
    return footprint;
}

static THREAD_LOCAL uint64_t sparse_sizes;

static uint64_t bit_of_size(size_t size)
{
    return (uint64_t)1 << half_doublings(size) % 64;
}

bool retire_expects_sparse(size_t size)
{
    return (sparse_sizes & bit_of_size(size)) && size <= MOST_SPARSE_BYTES;
}

static struct footprint find_footprint(const struct extent *block)
{
    if (block->size <= ALWAYS_WIPED_BYTES || load_relaxed(&heap_tampered_with))
        return (struct footprint){.used = true};

    /* Inherited pages say nothing about this owner, and zeros may be what it wrote. */
    if (block->resident)
        return (struct footprint){.used = has_data_in_middle(block) ||
                                          !is_one_in(TRUSTED_ZEROS_ONE_IN)};
    uint8_t present[MOST_SPARSE_BYTES / SMALLEST_PAGE_BYTES];
    size_t count = min_size(block->size / page_bytes, sizeof present);
    uintptr_t start = block->start + (block->size / page_bytes - count) / 2 * page_bytes;
    return pages_list_present(start, count, present)
               ? footprint_of(present, count)
               : (struct footprint){.used = has_data_in_middle(block)};
}

static struct footprint learn_footprint(const struct extent *block)
{
    struct footprint footprint = find_footprint(block);
    uint64_t bit = bit_of_size(block->size);
    sparse_sizes = footprint.used ? sparse_sizes & ~bit : sparse_sizes | bit;
    return footprint;
}

/* Saves the pages for a later block, at an address that nothing points to. */
static void recycle(uintptr_t start, size_t size, struct keeper *keeper)
{
    struct extent *home = retire_move(&large_zone, start, size, keeper);
    if (home) {
        retire_wipe(home->start, home->size);
        zone_give_back(&large_zone, home, EXTENT_IDLE);
    }
}

/* Dropping pages that do not exist costs less than asking whether they do. */
bool retire_all_but_head(const struct extent *block, uint8_t *head_pages)
{
    if (!*head_pages || is_one_in(SPARSE_CHECKED_ONE_IN)) {
        struct footprint footprint = learn_footprint(block);
        if (footprint.used)
            return false;
        *head_pages = (uint8_t)max_size(footprint.head_pages, 1);
    }
    size_t head = min_size(*head_pages * page_bytes, block->size);
    if (load_relaxed(&heap_tampered_with) ||
        !shed(block->start + head, block->size - head, SHED_PAGES))
        return false;
    retire_wipe(block->start, head);
    return true;
}

static enum disposal take_pages_away(struct extent *block, struct footprint footprint)
{
    if (block->size > load_relaxed(&largest_freed))
        store_relaxed(&largest_freed, min_size(block->size, MOST_RECYCLED_BYTES));
    if (backing_worth_moving(block->size) && block->size <= load_relaxed(&largest_recycled) &&
        load_relaxed(&large_zone.idle_bytes) + block->size <=
            load_relaxed(&allowance.recycled_bytes) &&
        footprint.used && !budget_is_tight() && !is_one_in(DROPPED_ONE_IN))
        recycle(block->start, block->size, block->keeper);
    if ((block->guard = (uint8_t)guard_install(block->start, block->size, true)))
        return DISPOSAL_GUARDED;
    return shed(block->start, block->size, SHED_PAGES) ? DISPOSAL_DISCARDED : DISPOSAL_RESIDENT;
}

enum disposal retire_dispose(struct extent *block)
{
    struct footprint footprint = learn_footprint(block);
    bool keep = option(on_free) == ON_FREE_KEEP, tampered = load_relaxed(&heap_tampered_with);
    bool unmap = protects(tags) || (option(unmap) && block->size > option(unmap_min));

    /* The next owner must not inherit protections or advice, and we must not trip over them. */
    if (tampered && (unmap || !keep) && pages_renew(block->start, block->size) && !unmap)
        return DISPOSAL_DISCARDED;
    enum disposal disposal = unmap ? take_pages_away(block, footprint) : DISPOSAL_RESIDENT;
    if (disposal != DISPOSAL_RESIDENT || keep)
        return disposal;
    if (option(unmap) && !footprint.used && shed(block->start, block->size, SHED_PAGES)) {
        /* Under a limit, its addresses cost as much as pages would. */
        usage_count_shed(0, block->size, budget_is_tight() ? block->size : 0);
        return DISPOSAL_DISCARDED;
    }
    retire_wipe(block->start, block->size);
    return DISPOSAL_RESIDENT;
}

void retire_carry(uintptr_t from, uintptr_t to, size_t size)
{
    bool must_keep =
        option(on_free) == ON_FREE_KEEP && (!option(unmap) || size <= option(unmap_min));
    if (!must_keep && backing_worth_moving(size) && pages_move(from, to, size))
        return;

    /* Passing over zeros leaves a sparse block sparse, and any page that did move in place. */
    for (size_t at = 0; at < size; at += WIPE_BYTES)
        if (!is_zero(from + at, WIPE_BYTES))
            memcpy((void *)(to + at), (void *)(from + at), WIPE_BYTES);
}

enum extent_kind retire_restore(const struct extent *block)
{
    uintptr_t start = block->start;
    if (block->disposal == DISPOSAL_GUARDED && block->guard != GUARD_SEALED)
        return guard_remove(start, block->size, block->guard) ? EXTENT_CLEAN : EXTENT_QUARANTINED;
    if (block->disposal == DISPOSAL_GUARDED) {
        if (!pages_unmap(start, block->size))
            return EXTENT_QUARANTINED;
        budget_spend(ON_SEALED, -1);
        return EXTENT_HOLE;
    }
    if (block->disposal == DISPOSAL_RESIDENT && option(on_free) != ON_FREE_ZERO) {
        if (load_relaxed(&heap_tampered_with) && pages_renew(start, block->size))
            return EXTENT_CLEAN;
        retire_wipe(start, block->size);
    }
    return retire_kind_when_free(block->disposal);
}
