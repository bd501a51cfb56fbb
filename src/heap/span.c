#include "heap/span.h"

#include "base/options.h"
#include "base/sys.h"
#include "heap/shadow.h"
#include "os/arena.h"
#include "os/guard.h"
#include "os/pages.h"
#include "os/random.h"

#include <string.h>

/* A thread's first span of a class is short, since many threads allocate little. */
#define USUAL_SPAN_BYTES (64 * KIB)
enum { USUAL_FEWEST_SLOTS = 8, LENGTHS_TRIED = 4 };

/* A fault costs as much as ten scans of its page, so fresh memory comes in batches: a share of the
 * heap at first, and huge pages once one is small beside it. */
#define LEAST_BATCH_BYTES (256 * KIB)
#define POPULATE_FROM_BYTES (512 * KIB)
#define HUGE_PAGES_FROM_BYTES (4 * MIB)
#define SLOW_HUGE_PAGE_NS (2 * NS_PER_MS)
#define LONGEST_REST_BYTES (1 * GIB)

struct unit_table unit_table;
slot_byte span_no_states[1] = {SLOT_ABSENT};
static bool free_is_fast;
static _Atomic size_t bytes_until_huge;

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

static size_t choose_length(size_t slot_bytes, unsigned generosity)
{
    size_t grain = zone_grain(&span_zone);
    size_t usual = max_size(USUAL_SPAN_BYTES, USUAL_FEWEST_SLOTS * slot_bytes);
    size_t wanted = min_size(max_size(UNIT_BYTES, slot_bytes) << generosity, usual);
    size_t best = align_up(wanted, grain);
    if (span_zone.scattered)
        best += random_below(LENGTHS_TRIED) * grain;
    for (size_t i = 1, other = best + grain; generosity && i < LENGTHS_TRIED; i++, other += grain)
        if (best % slot_bytes > best / 64 && other % slot_bytes * best < best % slot_bytes * other)
            best = other;
    return best;
}

/* A huge page can take many milliseconds, if the kernel must compact memory or a hypervisor must
 * supply it. After each slow one in a row, the heap grows twice as far without. */
static void populate_huge(uintptr_t start)
{
    static _Atomic size_t rest_bytes;
    uint64_t began = now_ns();
    pages_populate_huge(start);
    size_t rest =
        now_ns() - began < SLOW_HUGE_PAGE_NS
            ? 0
            : clamp_size(2 * load_relaxed(&rest_bytes), HUGE_PAGE_BYTES, LONGEST_REST_BYTES);
    store_relaxed(&rest_bytes, rest);
    store_relaxed(&bytes_until_huge, rest);
}

static struct extent *take_batch(size_t size, size_t heap_bytes)
{
    size_t resting = load_relaxed(&bytes_until_huge);
    store_relaxed(&bytes_until_huge, excess(resting, LEAST_BATCH_BYTES));
    bool huge = option(huge_pages) && heap_bytes >= HUGE_PAGES_FROM_BYTES && !resting;
    size_t batch = huge ? HUGE_PAGE_BYTES : max_size(size, LEAST_BATCH_BYTES);
    size_t alignment = huge ? HUGE_PAGE_BYTES : 1;
    struct extent *extent = zone_take(&span_zone, EXTENT_CLEAN, batch, alignment);
    if (!extent)
        extent = zone_take(&span_zone, EXTENT_CLEAN, size, 1);
    if (!extent)
        extent = zone_map(&span_zone, batch, alignment);
    return extent ? extent : zone_map(&span_zone, size, 1);
}

static struct extent *take_pages(size_t size)
{
    lock_acquire(&span_zone.lock);
    struct extent *extent = zone_take(&span_zone, EXTENT_IDLE, size, 1);
    bool fresh = !extent;
    size_t heap_bytes = fresh ? min_size(usage_heap_bytes(), load_relaxed(&span_zone.top)) : 0;
    if (fresh)
        extent = take_batch(size, heap_bytes);
    lock_release(&span_zone.lock);
    if (!fresh || !extent)
        return extent;

    usage_make_room(extent->size, false);
    if (extent->size == HUGE_PAGE_BYTES)
        populate_huge(extent->start);
    else if (heap_bytes >= POPULATE_FROM_BYTES)
        pages_populate(extent->start, extent->size);
    lock_acquire(&span_zone.lock);
    struct extent *top = span_zone.scattered && extent->size > size && random_below(2)
                             ? zone_split(&span_zone, extent, extent->size - size)
                             : NULL;
    if (top) {
        zone_put(&span_zone, extent, EXTENT_IDLE);
        extent = top;
    }
    zone_trim(&span_zone, extent, size, EXTENT_IDLE);
    lock_release(&span_zone.lock);
    return extent;
}

static size_t descriptor_bytes(size_t groups)
{
    return sizeof(struct span) + groups * (GROUP_SLOTS + sizeof(struct group));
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

struct span *span_create(unsigned bin, unsigned generosity)
{
    size_t slot_bytes = class_bytes[bin % CLASS_COUNT];
    size_t bytes = choose_length(slot_bytes, generosity), slots = bytes / slot_bytes;

    /* An address in the leftover at the end must find a state too. */
    size_t groups = (bytes - 1) / slot_bytes / GROUP_SLOTS + 1;
    struct span *span = arena_allocate(&heap_arena, descriptor_bytes(groups));
    bool guarded = defence(guards) && !random_below(option(guard_every));
    size_t guard_bytes = guarded ? zone_grain(&span_zone) : 0;
    struct extent *extent = span ? take_pages(bytes + guard_bytes) : NULL;
    if (!extent) {
        if (span)
            arena_free(&heap_arena, span, descriptor_bytes(groups));
        return NULL;
    }
    memset(span, 0, descriptor_bytes(groups));
    memset((void *)&span->states[slots], SLOT_ABSENT, groups * GROUP_SLOTS - slots);
    span->start = extent->start;
    span->extent = extent;
    span->bytes = (uint32_t)bytes;
    span->slot_bytes = (uint32_t)slot_bytes;
    span->slots = (uint16_t)slots;
    span->groups = (uint16_t)groups;
    span->bin = (uint16_t)bin;
    span->place = SPAN_OWNED;
    span->guard = guarded ? guard_install(span->start + bytes, guard_bytes) : GUARD_NONE;
    publish(span);
    return span;
}

void span_destroy(struct span *span)
{
    invariant(lock_held(LOCK_AUDIT) && span_count(span, SLOT_FREE) == span->slots);
    clear_units(span->start - span_zone.start, span->start + span->bytes - span_zone.start);
    bool usable = guard_remove(span->start + span->bytes, zone_grain(&span_zone), span->guard);
    lock_acquire(&span_zone.lock);
    if (usable)
        zone_put(&span_zone, span->extent, EXTENT_IDLE);
    lock_release(&span_zone.lock);
    arena_free(&heap_arena, span, descriptor_bytes(span->groups));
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
