#include "harden/checked.h"

#include "base/options.h"
#include "base/report.h"
#include "base/sys.h"
#include "heap/large.h"
#include "heap/release.h"
#include "os/pages.h"
#include "os/protections.h"

#include <sys/mman.h>

/* A slot's note could not describe much more. */
#define MOST_SMALL_HEADROOM_BYTES (1 * KIB)

enum { CHECKED_PREFETCH_BYTES = 4 * CACHE_LINE };

void checked_start_heap(void)
{
    checks_settle();
    if (checks.on || defence(random_spans) || protects(tags))
        random_init();
    if (checks.canary)
        classes.trail_bytes = CANARY_BYTES;
    if (classes.gap_bytes) /* it does the padding's work too */
        classes.trail_bytes = classes.gap_bytes + (checks.canary ? CANARY_BYTES : 0);
    heap_init(!checks.on);
    if (checks.on)
        notes_init();
    if (checks.free_check)
        release_inspector = free_check_quarantined;
}

static unsigned class_for(struct request request, size_t headroom)
{
    size_t room = request.alignment <= GRANULE_BYTES ? checked_room_bytes(request.size) : 0;
    if (request.size >= SMALL_MAX_BYTES ||
        align_up(classes.lead_bytes, request.alignment) > MOST_LEAD_GRANULES * GRANULE_BYTES)
        return 0;
    unsigned index =
        size_class_for(checked_nonzero(request.size) + room + headroom, request.alignment);
    return index && class_bytes[index] - request.size <= MOST_TAIL_BYTES ? index : 0;
}

static size_t guard_bytes(void)
{
    return checks.guards ? page_bytes : 0;
}

/* How far into its first page a large block starts: with guards, as close to the last as may be. */
static size_t choose_place(size_t size, size_t alignment)
{
    size_t shift = checks.random_offset ? random_below(MOST_LEAD_GRANULES + 1) * GRANULE_BYTES : 0;
    return align_down((checks.guards ? -(size + shift) : shift) % page_bytes, alignment);
}

/* If `like` is not 0, the block starts at the same place in a page as that address does. */
static void *place_large(struct request request, size_t headroom, uintptr_t like)
{
    if (request.size > large_zone.capacity || request.alignment > large_zone.capacity)
        return NULL;
    size_t inner = request.size + classes.trail_bytes + headroom;
    size_t lead = align_up(guard_bytes(), request.alignment) +
                  (like ? like % page_bytes : choose_place(inner, request.alignment));
    struct request pages = {align_up(lead + inner, page_bytes) + guard_bytes(), request.alignment,
                            request.pool, request.zeroed && !checks.free_check, 0};
    uintptr_t start = (uintptr_t)large_allocate(pages, checks.guards);
    if (!start)
        return NULL;

    struct block block = large_around(start);
    if (checks.free_check && block.reused)
        free_check_reused_pages(start + guard_bytes(), block.size - 2 * guard_bytes());
    *note_of_large(block.record) = (struct large_note){lead, request.size};
    size_t red_lead = min_size(lead - guard_bytes(), classes.gap_bytes);
    memset((void *)(start + lead - red_lead), RED_ZONE_VALUE, red_lead);
    checked_mark_end(start + lead + request.size, SIZE_MAX);
    return (void *)(start + lead);
}

static void *place(struct request request, size_t headroom, uintptr_t like)
{
    size_t small_headroom = min_size(headroom, MOST_SMALL_HEADROOM_BYTES);
    unsigned index = class_for(request, small_headroom);
    if (!index)
        return place_large(request, headroom, like);
    struct bin *bin = cache_refill(request.pool * CLASS_COUNT + index);
    if (!bin)
        return NULL;
    if (bin->free_slots == my_cache->loaded[request.pool * CLASS_COUNT + index])
        slots_prefetch(bin->start, bin->slot_bytes, bin->free_slots, CHECKED_PREFETCH_BYTES);
    size_t spare = bin->slot_bytes - checked_least_bytes(request.size) - small_headroom;
    void *block = checked_take(bin, request.size, align_up(classes.lead_bytes, request.alignment),
                               request.alignment > GRANULE_BYTES ? 0 : spare);
    if (request.zeroed && !checks.free_check) /* a stale write may have followed the wipe */
        retire_wipe((uintptr_t)block, request.size);
    return block;
}

void *checked_allocate(struct request request)
{
    return place(request, 0, 0);
}

static bool open_pages(uintptr_t start, size_t size)
{
    uintptr_t first = align_down(start, page_bytes), end = align_up(start + size, page_bytes);
    return sys(mprotect, first, end - first, PROT_READ | PROT_WRITE) == 0;
}

static COLD _Noreturn void report_damage(uintptr_t start, size_t size)
{
    uint64_t changed = *(const canary_word *)(start + size) ^ canary_for(start + size);
    report_bug((void *)start, NULL, "%s of %p (%zu bytes) at offset %td",
               changed ? "overflow" : "underflow", (void *)start, size,
               changed ? (ptrdiff_t)(size + lowest_bit(changed) / 8) : -1);
}

/* Checks the canaries too, and says in `has_canary` whether there was one that could be read. */
static struct placed examine(void *address, bool *has_canary)
{
    struct placed block = placed_around((uintptr_t)address);
    if (unlikely(block.around.state != SLOT_LIVE)) /* another thread was faster */
        report_bug(address, NULL, "double free of %p (%zu bytes)", address, block.size);

    /* The program may have protected or unmapped the pages at a large block's ends. */
    *has_canary =
        checks.canary &&
        (!block.around.large || !load_relaxed(&heap_tampered_with) ||
         (open_pages(block.start, 0) && open_pages(block.start + block.size, CANARY_BYTES)));
    if (*has_canary && unlikely(!canary_is_intact(block.start, block.size)))
        report_damage(block.start, block.size);
    return block;
}

bool checked_free(void *address)
{
    bool has_canary;
    return heap_quarantine(examine(address, &has_canary).around);
}

static size_t capacity_of(const struct placed *block)
{
    size_t guard = block->around.large ? guard_bytes() : 0;
    return block->around.start + block->around.size - guard - block->start;
}

static void *resize_in_place(const struct placed *block, size_t size, bool has_canary)
{
    if (block->around.large)
        note_of_large(block->around.record)->size = size;
    else
        *note_of_slot(block->around.record) =
            note_make(block->start - block->around.start, capacity_of(block) - size);
    if (has_canary)
        *(canary_word *)(block->start + block->size) = 0;
    checked_mark_end(block->start + size,
                     block->around.large ? SIZE_MAX : capacity_of(block) - size);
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
    bool by_pages = size > block->size && block->around.large && block->size >= SMALL_MAX_BYTES;
    size_t headroom = heap_size_with_headroom(block->size, size) - size;
    struct request request = {size, GRANULE_BYTES, block->around.pool, false, 0};
    void *moved = place(request, headroom, by_pages ? block->start : 0);
    if (!moved && headroom)
        moved = place(request, 0, by_pages ? block->start : 0);
    if (moved && by_pages)
        carry_by_pages(block, (uintptr_t)moved);
    else if (moved)
        memcpy(moved, (void *)block->start, min_size(size, block->size));
    return moved;
}

void *checked_resize(void *address, size_t size)
{
    bool has_canary;
    struct placed block = examine(address, &has_canary);
    size_t capacity = capacity_of(&block);
    bool fits = size <= capacity - classes.trail_bytes &&
                (block.around.large || capacity - size <= MOST_TAIL_BYTES);
    bool wasteful = fits && size < block.size &&
                    checked_least_bytes(size) + checked_room_bytes(size) < capacity / 2;
    void *resized = fits && !wasteful ? NULL : move(&block, size);
    return !resized && fits ? resize_in_place(&block, size, has_canary) : resized;
}
