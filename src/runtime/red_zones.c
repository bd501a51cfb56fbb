#include "runtime/red_zones.h"

#include "base/report.h"
#include "os/ranges.h"
#include "runtime/red_zones_fast.h"

/* An audit looks at the red zones of this much of the heap, and the next goes on from there. */
#define LEAST_INSPECTED_BYTES (1 * MIB)
enum { INSPECTED_SHARE = 64 };

size_t red_zones_fast_limit;

void red_zones_start(void)
{
    if (classes.gap_bytes && checks.quick_free && !checks.canary && !checks.free_check &&
        !checks.random_slot)
        red_zones_fast_limit = excess(classes.small_limit, RED_ZONE_BYTES);
}

static uintptr_t zone_before(const struct span *span, size_t slot)
{
    return span_slot_start(span, slot) - RED_ZONE_BYTES;
}

static unsigned usable_slots(unsigned most)
{
    return most;
}

/* Old red zones would do no harm inside new blocks, but send each first store to the slow check. A
 * unit's entry describes its last span until the next is published. */
static void erase_last_layout(const struct span *span, uintptr_t unit_start)
{
    const struct unit *unit = &unit_table.units[(unit_start - span_zone.start) >> UNIT_SHIFT];
    size_t stride = unit->slot_bytes, before = (size_t)unit->units_before << UNIT_SHIFT;
    if (!stride || (stride == span->slot_bytes && unit_start - before == span->start))
        return;
    for (size_t end = stride - before % stride; end < UNIT_BYTES + RED_ZONE_BYTES; end += stride) {
        char *from = (char *)unit_start + excess(end, RED_ZONE_BYTES);
        if (!*from) /* its page may have been given back */
            continue;
        if (likely(end >= RED_ZONE_BYTES && end <= UNIT_BYTES))
            memset(from, 0, RED_ZONE_BYTES);
        else
            memset(from, 0, min_size(end, UNIT_BYTES) - excess(end, RED_ZONE_BYTES));
    }
}

static void put_up(const struct span *span)
{
    for (size_t at = 0; !checks.free_check && at < span->bytes; at += UNIT_BYTES)
        erase_last_layout(span, span->start + at);
    for (size_t slot = span->first_slot; slot <= span->slots; slot++)
        red_zone_paint(zone_before(span, slot));
}

/* Unless free memory must hold zeros, put_up does this, when it has to fetch the lines anyway. */
static void take_down(const struct span *span)
{
    for (size_t slot = span->first_slot; checks.free_check && slot <= span->slots; slot++)
        memset((void *)zone_before(span, slot), 0, RED_ZONE_BYTES);
}

/* Whatever runs into a red zone changes one of its ends first. */
static void inspect_zone(const struct span *span, size_t next_slot)
{
    const uint64_t *zone = (const uint64_t *)zone_before(span, next_slot);
    const uint64_t painted = UINT64_MAX / UINT8_MAX * RED_ZONE_VALUE;
    bool overflow = zone[0] != painted;
    if (likely(!overflow && zone[RED_ZONE_BYTES / sizeof *zone - 1] == painted))
        return;
    overflow = (overflow && next_slot > span->first_slot) || next_slot == span->slots;
    struct object block = block_in_slot(span, next_slot - overflow);
    report_bug((void *)block.start, NULL,
               "heap %s of %p (%zu bytes): an audit found its red zone overwritten",
               overflow ? "overflow" : "underflow", (void *)block.start, block.size);
}

/* The zones beside a live slot have their pages, whatever has become of the others. */
static void inspect_span(const struct span *span)
{
    for (unsigned group = 0; group < span->groups; group++) {
        uint64_t live = span_slots_in(span, group, SLOT_LIVE);
        uint64_t used = live | (span->bare ? 0 : span_slots_in(span, group, SLOT_QUARANTINED));
        atomic_thread_fence(memory_order_acquire);
        for (struct run run; take_run(&used, &run);)
            for (size_t slot = run.first; slot <= run.first + run.count; slot++)
                inspect_zone(span, (size_t)group * GROUP_SLOTS + slot);
    }
}

static void inspect(void)
{
    static size_t resume_at; /* an offset, which audits will not take for a pointer */
    if (load_relaxed(&heap_tampered_with))
        return;
    size_t top = load_relaxed(&span_zone.top), first = resume_at;
    size_t left = max_size(LEAST_INSPECTED_BYTES, top / INSPECTED_SHARE);
    const struct range parts[] = {{first, top}, {0, first}};
    for (const struct range *part = parts; part < parts + COUNT(parts); part++)
        for_each_span (span, span_zone.start + part->start, span_zone.start + part->end) {
            inspect_span(span);
            resume_at = span->start + span->bytes - span_zone.start;
            if (!(left = excess(left, span->bytes)))
                return;
        }
}

/* The slot before the first is absent, but for the red zone at its end. */
const struct fences red_zone_fences = {1, 0, usable_slots, put_up, take_down, inspect};

size_t red_zones_room_in_span_slow(struct access access)
{
    const struct span *span = span_around(access.address);
    if (!span)
        return UNGUARDED;
    size_t slot = min_size(span_slot_of(span, access.address), span->slots);
    struct object block = block_in_slot(span, slot);

    /* A block that has been freed is the business of the quarantine, and of tags. */
    size_t size = block.in_use ? block.size : span->slot_bytes - RED_ZONE_BYTES;
    size_t room = block.start ? excess(block.start + size, access.address) : 0;
    if (access.size <= room)
        return room;
    if (slot == span->slots)
        block = block_in_slot(span, --slot);
    trespass_report("heap", block, block_in_slot(span, slot + 1), access);
}

size_t red_zones_room_in_large(struct access access)
{
    const struct extent *extent = zone_follow_signposts(&large_zone, access.address);
    if (!extent || extent->kind != EXTENT_LIVE)
        return UNGUARDED;
    const struct large_note *note = note_of_large(extent);
    struct object block = {extent->start + note->lead_bytes, note->size, true}, none = {0};
    bool below = access.address < block.start;
    size_t room = below ? 0 : excess(block.start + block.size, access.address);
    if (likely(access.size <= room))
        return room;
    trespass_report("heap", below ? none : block, below ? block : none, access);
}
