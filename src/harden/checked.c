#include "harden/checked.h"

#include "audit/audit.h"
#include "audit/cycle.h"
#include "base/options.h"
#include "base/report.h"
#include "diagnose/pointers.h"
#include "diagnose/sites.h"
#include "harden/checked_large.h"
#include "heap/large.h"
#include "os/own_thread.h"
#include "os/pages.h"

/* A slot's note could not describe much more. */
#define MOST_SMALL_HEADROOM_BYTES (1 * KIB)

uint8_t checked_class_of[SMALL_MAX_BYTES / GRANULE_BYTES];
static size_t small_limit;

void checked_init(void)
{
    notes_init();
    small_limit = min_size(option(unmap) ? option(unmap_min) : SIZE_MAX, SMALL_MAX_BYTES);
    for (size_t granules = 0, index = 1; granules < small_limit / GRANULE_BYTES; granules++) {
        index += class_bytes[index] <= granules * GRANULE_BYTES;
        checked_class_of[granules] = (uint8_t)index;
    }
}

/* With revoke, an audit must not stop a thread that is computing with the addresses of slots.
 * Returns whether it took the lock. */
static bool enter(void)
{
    if (likely(!checks.serialised) || lock_any_held() || own_thread_is_caller())
        return false;
    audit_notice_fork(false);
    lock_acquire(&audit_lock);
    return true;
}

static void leave(bool entered)
{
    if (entered)
        lock_release(&audit_lock);
}

static unsigned class_for(struct request request, size_t headroom)
{
    if (request.size >= small_limit || request.alignment >= min_size(page_bytes, UNIT_BYTES))
        return 0;
    bool movable = request.alignment <= GRANULE_BYTES;
    size_t last =
        (movable ? checked_slot_bytes(request.size) : request.size + checks.trailer_bytes) +
        min_size(headroom, MOST_SMALL_HEADROOM_BYTES) - 1;
    if (last >= small_limit)
        return 0;
    unsigned index =
        movable ? checked_class_of[last / GRANULE_BYTES] : size_class_for(last, request.alignment);
    return index && class_bytes[index] - request.size <= MOST_TAIL_BYTES ? index : 0;
}

static struct bin *ready_bin(unsigned number)
{
    struct bin *bin = &my_cache->bins[number];
    if (!bin->free_slots && (bin = cache_refill(number)))
        slots_prefetch(bin->start, bin->slot_bytes, bin->free_slots);
    return bin;
}

static void *place(struct request request, size_t headroom, uintptr_t like)
{
    unsigned index = class_for(request, headroom);
    if (!index)
        return checked_large_allocate(request, headroom, like);
    struct bin *bin = ready_bin(request.pool * CLASS_COUNT + index);
    if (!bin)
        return NULL;
    size_t spare = bin->slot_bytes - request.size - checks.trailer_bytes -
                   min_size(headroom, MOST_SMALL_HEADROOM_BYTES);
    void *block = checked_take(bin, request.size, request.alignment > GRANULE_BYTES ? 0 : spare);
    if (request.zeroed && !checks.free_check) /* a stale write may have followed the wipe */
        memset(block, 0, request.size);
    return block;
}

static void note_allocated(const void *address, const struct site *site)
{
    if (likely(!checks.sites) || !address)
        return;
    struct placed block = placed_around((uintptr_t)address);
    *note_of_sites(&block) = (struct site_note){.allocated = site_number(site)};
}

void *checked_allocate(struct request request, const void *caller)
{
    struct site site;
    if (unlikely(checks.sites))
        site_capture(&site, caller);
    bool entered = enter();
    void *block = place(request, 0, 0);
    note_allocated(block, &site);
    leave(entered);
    return block;
}

bool checked_size(const void *address, size_t *size)
{
    struct checked_slot found;
    if (likely(checked_find_small(address, &found))) {
        *size = found.size;
        return true;
    }
    bool entered = enter();
    struct placed block = placed_around((uintptr_t)address);
    leave(entered);
    *size = block.size;
    return block.extent && block.start == (uintptr_t)address && block.around.state == SLOT_LIVE;
}

size_t checked_freed_size(void **address)
{
    uintptr_t original = pointer_before_revocation((uintptr_t)*address);
    struct placed block = placed_around(original);
    if (!original || block.start != original)
        return SIZE_MAX;
    *address = (void *)original;
    return block.size;
}

/* Checks the canaries too, and says in `has_canary` whether there was one that could be read. */
static struct placed examine(void *address, bool *has_canary)
{
    struct placed block = placed_around((uintptr_t)address);
    if (unlikely(block.around.state != SLOT_LIVE)) /* another thread was faster */
        report_fatal("double free of %p (%zu bytes)", address, block.size);
    *has_canary = checks.canary && (!block.extent || checked_large_open_ends(&block));
    if (*has_canary)
        canary_check(block.start, block.size);
    return block;
}

bool checked_free(void *address, const void *caller)
{
    struct site site;
    if (unlikely(checks.sites))
        site_capture(&site, caller);
    bool entered = enter(), has_canary;
    struct placed block = examine(address, &has_canary);
    if (unlikely(checks.sites))
        note_of_sites(&block)->freed = site_number(&site);
    bool moved = (!block.extent || checked_large_strip(&block)) && heap_quarantine(block.around);
    leave(entered);
    return moved;
}

static size_t capacity_of(const struct placed *block)
{
    return block->extent ? checked_large_capacity(block)
                         : block->around.start + block->around.size - block->start;
}

static bool can_stay(const struct placed *block, size_t size)
{
    size_t capacity = capacity_of(block);
    return size <= capacity - checks.trailer_bytes &&
           (block->extent || capacity - size <= MOST_TAIL_BYTES);
}

static void *resize_in_place(const struct placed *block, size_t size, bool has_canary)
{
    if (block->extent)
        note_of_large(block->extent)->size = size;
    else
        *note_of_slot(block->around.state_byte) =
            note_make(block->start - block->around.start, capacity_of(block) - size);
    if (has_canary)
        canary_erase(block->start + block->size);
    if (checks.canary)
        canary_write(block->start + size);
    return (void *)block->start;
}

/* Both blocks start at the same place in a page. The old canary stays behind, for free to check. */
static void carry_by_pages(const struct placed *block, uintptr_t to)
{
    uintptr_t first = align_up(block->start, page_bytes), end = block->start + block->size;
    uintptr_t last = align_down(end, page_bytes), distance = to - block->start;
    memcpy((void *)to, (void *)block->start, first - block->start);
    large_transfer(first, first + distance, last - first);
    memcpy((void *)(last + distance), (void *)last, end - last);
}

static void *move(const struct placed *block, size_t size)
{
    bool by_pages = size > block->size && block->extent && block->size >= SMALL_MAX_BYTES;
    size_t headroom = heap_size_with_headroom(block->size, size) - size;
    struct request request = {size, GRANULE_BYTES, block->around.pool, false};
    void *moved = place(request, headroom, by_pages ? block->start : 0);
    if (!moved && headroom)
        moved = place(request, 0, by_pages ? block->start : 0);
    if (moved && by_pages)
        carry_by_pages(block, (uintptr_t)moved);
    else if (moved)
        memcpy(moved, (void *)block->start, min_size(size, block->size));
    return moved;
}

void *checked_resize(void *address, size_t size, const void *caller)
{
    struct site site;
    if (unlikely(checks.sites))
        site_capture(&site, caller);
    bool entered = enter(), has_canary;
    struct placed block = examine(address, &has_canary);
    bool fits = can_stay(&block, size);
    bool wasteful = fits && size < block.size && checked_slot_bytes(size) < capacity_of(&block) / 2;
    void *resized = fits && !wasteful ? NULL : move(&block, size);
    if (!resized && fits)
        resized = resize_in_place(&block, size, has_canary);
    note_allocated(resized, &site);
    leave(entered);
    return resized;
}
