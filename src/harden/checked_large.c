#include "harden/checked_large.h"

#include "base/sys.h"
#include "harden/canary.h"
#include "harden/checks.h"
#include "harden/free_check.h"
#include "heap/large.h"
#include "os/pages.h"

#include <sys/mman.h>

static size_t guard_bytes(void)
{
    return checks.guards ? page_bytes : 0;
}

/* How far into its first page a block of `size` bytes starts, trailer and headroom included. */
static size_t choose_place(size_t size, size_t alignment)
{
    size_t shift = checks.random_offset ? random_below(MOST_LEAD_GRANULES + 1) * GRANULE_BYTES : 0;
    return align_down((checks.guards ? -(size + shift) : shift) % page_bytes, alignment);
}

void *checked_large_allocate(struct request request, size_t headroom, uintptr_t like)
{
    if (request.size > large_zone.capacity || request.alignment > large_zone.capacity)
        return NULL;
    size_t inner = request.size + classes.trail_bytes + headroom;
    size_t lead = align_up(guard_bytes(), request.alignment) +
                  (like ? like % page_bytes : choose_place(inner, request.alignment));
    struct request pages = {align_up(lead + inner, page_bytes) + guard_bytes(), request.alignment,
                            request.pool, request.zeroed && !checks.free_check};
    uintptr_t start = (uintptr_t)large_allocate(pages, checks.guards);
    if (!start)
        return NULL;

    struct block block = large_around(start);
    if (checks.free_check && block.reused)
        free_check_reused_pages(start + guard_bytes(), block.size - 2 * guard_bytes());
    *note_of_large(block.record) = (struct large_note){lead, request.size};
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
