#include "harden/checked_large.h"

#include "base/report.h"
#include "base/sys.h"
#include "harden/canary.h"
#include "harden/free_check.h"
#include "harden/harden.h"
#include "heap/large.h"
#include "os/guard.h"
#include "os/pages.h"

#include <sys/mman.h>

static size_t guard_bytes(void)
{
    return checks.guards ? page_bytes : 0;
}

static uintptr_t guard_page(const struct extent *extent, size_t side)
{
    return side ? extent->start + extent->size - page_bytes : extent->start;
}

/* How far into its first page a block of `size` bytes starts, trailer and headroom included. */
static size_t choose_place(size_t size, size_t alignment)
{
    size_t shift = checks.random_offset ? random_below(MOST_LEAD_GRANULES + 1) * GRANULE_BYTES : 0;
    return align_down((checks.guards ? -(size + shift) : shift) % page_bytes, alignment);
}

/* The descriptor of a block that has just been allocated. Audits must pass over its guards. */
static struct extent *enlist(uintptr_t start)
{
    lock_acquire(&large_zone.lock);
    struct extent *extent = zone_extent_at(&large_zone, start);
    if (checks.guards && !extent->pointer_free)
        extent_link(&large_guarded, extent);
    lock_release(&large_zone.lock);
    return extent;
}

void *checked_large_allocate(struct request request, size_t headroom, uintptr_t like)
{
    if (request.size > large_zone.capacity || request.alignment > large_zone.capacity)
        return NULL;
    size_t inner = request.size + checks.trailer_bytes + headroom;
    size_t lead = align_up(guard_bytes(), request.alignment) +
                  (like ? like % page_bytes : choose_place(inner, request.alignment));
    uintptr_t start = (uintptr_t)large_allocate(
        align_up(lead + inner, page_bytes) + guard_bytes(), request.alignment,
        request.pool == POOL_POINTER_FREE, request.zeroed && !checks.free_check);
    if (!start)
        return NULL;

    struct extent *extent = enlist(start);
    if (checks.free_check && extent->resident)
        free_check_reused_pages(start + guard_bytes(), extent->size - 2 * guard_bytes());
    struct large_note *note = note_of_large(extent);
    *note = (struct large_note){.lead_bytes = lead, .size = request.size};
    for (size_t side = 0; checks.guards && side < COUNT(note->guards); side++)
        note->guards[side] = (uint8_t)guard_install(guard_page(extent, side), page_bytes);
    if (checks.canary)
        canary_write(start + lead + request.size);
    return (void *)(start + lead);
}

size_t checked_large_capacity(const struct placed *block)
{
    return block->around.start + block->around.size - guard_bytes() - block->start;
}

static bool open_pages(uintptr_t start, size_t size)
{
    uintptr_t first = align_down(start, page_bytes), end = align_up(start + size, page_bytes);
    return sys(mprotect, first, end - first, PROT_READ | PROT_WRITE) == 0;
}

bool checked_large_open_ends(const struct placed *block)
{
    return !load_relaxed(&heap_tampered_with) ||
           (open_pages(block->start, 0) && open_pages(block->start + block->size, CANARY_BYTES));
}

bool checked_large_strip(const struct placed *block)
{
    struct large_note *note = note_of_large(block->extent);
    if (atomic_exchange(&note->freed, true))
        report_fatal("double free of %p (%zu bytes)", (void *)block->start, block->size);
    if (!checks.guards)
        return true;
    for (size_t side = 0; side < COUNT(note->guards); side++)
        if (!guard_remove(guard_page(block->extent, side), page_bytes, note->guards[side]))
            return false;
    if (block->around.pool == POOL_ORDINARY) {
        lock_acquire(&large_zone.lock);
        extent_unlink(block->extent);
        lock_release(&large_zone.lock);
    }
    return true;
}
