#include "heap/span.h"

#include "base/options.h"
#include "heap/backing.h"
#include "heap/retire.h"
#include "heap/shadow.h"
#include "os/arena.h"
#include "os/guard.h"
#include "os/pages.h"
#include "os/random.h"

#include <string.h>

/* A thread's first span of a class is short, since many threads allocate little. */
#define USUAL_SPAN_BYTES (64 * KIB)
enum { USUAL_FEWEST_SLOTS = 8, LENGTHS_TRIED = 4 };

struct unit_table unit_table;
slot_byte span_no_states[1] = {SLOT_ABSENT};
const struct fences *fences;
static bool free_is_fast;

static void clear_units(size_t from, size_t to)
{
    for (size_t i = from >> UNIT_SHIFT; i < to >> UNIT_SHIFT; i++) {
        unit_table.units[i].reciprocal = 0;
        store_release(&unit_table.units[i].states, span_no_states);
    }
}

static void on_growth(size_t old_top, size_t new_top)
{
    clear_units(old_top, new_top);
    if (free_is_fast)
        store_release(&unit_table.fast_bytes, new_top);
}

void spans_init(bool fast_free)
{
    free_is_fast = fast_free;
    zone_init(&span_zone, REGION_SPANS, REGION_SPAN_TAGS, max_size(UNIT_BYTES, page_bytes));
    span_zone.tables[1].region = REGION_SPAN_SHADOW;
    span_zone.tables[1].shift = SPAN_BIT_SHIFT + 3;
    span_zone.tables[2].region = REGION_UNITS;
    span_zone.tables[2].shift = floor_log2(UNIT_BYTES / sizeof(struct unit));
    span_zone.on_growth = on_growth;
    span_zone.scattered = defence(random_spans);
    unit_table.zone_start = span_zone.start;
    unit_table.units = (void *)regions[REGION_UNITS].start;
}

static size_t span_length(unsigned bin, unsigned generosity)
{
    size_t grain = zone_grain(&span_zone), slot_bytes = class_bytes[bin % CLASS_COUNT];
    size_t usual = max_size(USUAL_SPAN_BYTES, USUAL_FEWEST_SLOTS * slot_bytes);
    size_t wanted = min_size(max_size(UNIT_BYTES, slot_bytes) << generosity, usual);
    size_t edge_bytes = fences ? (fences->slots_before + fences->slots_after) * slot_bytes : 0;
    size_t best = align_up(wanted + (edge_bytes > wanted / 8 ? edge_bytes : 0), grain);
    if (span_zone.scattered)
        best += random_below(LENGTHS_TRIED) * grain;
    for (size_t i = 1, other = best + grain; generosity && i < LENGTHS_TRIED; i++, other += grain)
        if (best % slot_bytes > best / 64 && other % slot_bytes * best < best % slot_bytes * other)
            best = other;
    return best;
}

static size_t descriptor_bytes(size_t groups)
{
    return sizeof(struct span) + groups * (GROUP_SLOTS + sizeof(struct group));
}

size_t span_descriptor_bytes(const struct span *span)
{
    return descriptor_bytes(span->groups);
}

static void publish(struct span *span)
{
    struct unit *units = &unit_table.units[(span->start - span_zone.start) >> UNIT_SHIFT];
    uint32_t reciprocal = UINT32_MAX / span->slot_bytes + 1;
    for (size_t i = 0; i < span->bytes >> UNIT_SHIFT; i++) {
        units[i].reciprocal = reciprocal;
        units[i].slot_bytes = (uint16_t)span->slot_bytes;
        units[i].units_before = (uint8_t)i;
        units[i].pool = (uint8_t)span_pool(span);
        store_release(&units[i].states, span->states);
    }
}

/* With guards, a grain that the extent has beyond `bytes` becomes one. */
static struct span *create(struct extent *extent, unsigned bin, size_t bytes)
{
    size_t slot_bytes = class_bytes[bin % CLASS_COUNT], slots = bytes / slot_bytes;
    unsigned first_slot = fences ? fences->slots_before : 0;
    if (fences)
        slots =
            first_slot + fences->usable_slots((unsigned)slots - first_slot - fences->slots_after);

    /* An address in the leftover at the end must find a state too. */
    size_t groups = (bytes - 1) / slot_bytes / GROUP_SLOTS + 1;
    struct span *span = arena_allocate_zeroed(&heap_arena, descriptor_bytes(groups));
    if (!span)
        return NULL;
    memset((void *)span->states, SLOT_ABSENT, first_slot);
    memset((void *)&span->states[slots], SLOT_ABSENT, groups * GROUP_SLOTS - slots);
    span->start = extent->start;
    span->extent = extent;
    span->bytes = (uint32_t)bytes;
    span->slot_bytes = (uint32_t)slot_bytes;
    span->first_slot = (uint16_t)first_slot;
    span->slots = (uint16_t)slots;
    span->groups = (uint16_t)groups;
    span->bin = (uint16_t)bin;
    store_relaxed(&span->place, SPAN_OWNED);
    extent->disposal = DISPOSAL_RESIDENT;
    if (extent->size == bytes + zone_grain(&span_zone) && defence(guards))
        span->guard = guard_install(span->start + bytes, zone_grain(&span_zone), false);
    if (fences)
        fences->put_up(span);
    publish(span);
    return span;
}

struct span *span_create_in(struct extent *extent, unsigned bin)
{
    return create(extent, bin, extent->size);
}

struct span *span_create(unsigned bin, unsigned generosity)
{
    size_t bytes = span_length(bin, generosity);
    bool guarded = defence(guards) && !random_below(option(guard_every));
    struct extent *extent =
        backing_for_span(bytes + (guarded ? zone_grain(&span_zone) : 0),
                         class_bytes[bin % CLASS_COUNT] <= SPARSE_SLOTS_ABOVE_BYTES);
    struct span *span = extent ? create(extent, bin, bytes) : NULL;
    if (extent && !span)
        zone_give_back(&span_zone, extent, EXTENT_IDLE);
    return span;
}

void spans_destroy(struct span *first)
{
    for (struct span *span = first; span; span = span->next) {
        invariant(span_count(span, SLOT_FREE) == span_usable_slots(span));
        if (fences)
            fences->take_down(span);
        clear_units(span->start - span_zone.start, span->start + span->bytes - span_zone.start);
        if (!guard_remove(span->start + span->bytes, zone_grain(&span_zone), span->guard))
            span->extent = NULL; /* and is never reused */
    }
    if (!first)
        return;
    lock_acquire(&span_zone.lock);
    for (struct span *span = first; span; span = span->next) {
        enum disposal disposal = span->extent ? span->extent->disposal : DISPOSAL_RESIDENT;
        if (disposal == DISPOSAL_UNMAPPED)
            extent_unlink(span->extent);
        if (span->extent)
            zone_put(&span_zone, span->extent, retire_kind_when_free(disposal));
    }
    lock_release(&span_zone.lock);
    for (struct span *span = first, *next; span; span = next) {
        next = span->next;
        arena_free(&heap_arena, span, descriptor_bytes(span->groups));
    }
}

void span_note_taken(struct span *span, unsigned group, uint64_t slots)
{
    uint32_t epoch = load_acquire(&heap_epoch), parity = epoch % 2;
    if (likely(!epoch))
        return;
    struct group *groups = span_groups(span);
    if (load_relaxed(&span->taken_epoch[parity]) != epoch) {
        for (size_t i = 0; i < span->groups; i++)
            store_relaxed(&groups[i].taken[parity], 0);
        store_release(&span->taken_epoch[parity], epoch);
    }
    store_relaxed(&groups[group].taken[parity], load_relaxed(&groups[group].taken[parity]) | slots);
}

uint64_t span_taken_since(struct span *span, unsigned group, uint32_t first_epoch)
{
    uint64_t slots = 0;
    for (size_t parity = 0; parity < 2; parity++)
        if (load_acquire(&span->taken_epoch[parity]) >= first_epoch)
            slots |= load_relaxed(&span_groups(span)[group].taken[parity]);
    return slots;
}

unsigned span_count(const struct span *span, enum slot_state state)
{
    unsigned count = 0;
    for (unsigned group = 0; group < span->groups; group++)
        count += count_bits(span_slots_in(span, group, state));
    return count;
}

struct span *span_first_in(uintptr_t start, uintptr_t end)
{
    end = min_size(end, span_zone.start + load_acquire(&span_zone.top));
    start = max_size(start, span_zone.start);
    for (uintptr_t at = start; at < end; at = align_down(at, UNIT_BYTES) + UNIT_BYTES) {
        struct span *span = span_around(at);
        if (span)
            return span;
    }
    return NULL;
}
