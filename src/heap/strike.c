#include "heap/strike.h"

#include "heap/berth.h"
#include "heap/large.h"
#include "heap/quarantine.h"
#include "heap/shed.h"

static bool one_hit_will_do, dormant_are_emptied;

static struct lock struck_lock = LOCK_OF_RANK(LOCK_WORKLIST);

/* Freed memory that is pointed to, and so may have had a pointer stored in it. What has its pages
 * must be read. What has lost them is `bare`, and loses them again. Neither is in order. */
static range_set struck, struck_bare;
static VECTOR(struct {
    uintptr_t start;
    struct span *span;
}) struck_spans;

void strike_forget(void)
{
    vector_clear(&struck);
    vector_clear(&struck_bare);
    vector_clear(&struck_spans);
    dormant_are_emptied = false;
}

static void note_struck(range_set *set, uintptr_t start, uintptr_t end)
{
    lock_acquire(&struck_lock);
    vector_push(set, {start, end});
    lock_release(&struck_lock);
}

static void follow(const struct extent *extent)
{
    if (extent->disposal == DISPOSAL_RESIDENT || extent->disposal == DISPOSAL_DISCARDED)
        note_struck(extent->disposal == DISPOSAL_RESIDENT ? &struck : &struck_bare, extent->start,
                    extent->start + extent->size);
}

static void follow_span(struct span *span)
{
    if (candidates.is_census || span_pool(span) != POOL_ORDINARY || load_relaxed(&span->struck) ||
        atomic_exchange(&span->struck, true))
        return;
    lock_acquire(&struck_lock);
    vector_push(&struck_spans, {span->start, span});
    lock_release(&struck_lock);
}

/* A long block tends to have many pointers to it, and each hit costs as much as reading a line. */
static void spare_further_hits(uintptr_t start, size_t size)
{
    enum { FROM_BYTES = 512 };
    if (one_hit_will_do && size >= FROM_BYTES)
        shadow_erase(start, size);
}

static void strike_berth(uintptr_t address)
{
    uintptr_t start = align_down(address, BERTH_BYTES);
    if (berth_strike(address)) {
        note_struck(&struck_bare, start, start + BERTH_BYTES);
        spare_further_hits(start, BERTH_BYTES);
    }
}

static void strike_small(struct span *span, uintptr_t address)
{
    unsigned slot = span_slot_of(span, address);
    _Atomic uint64_t *slots = &span_groups(span)[slot / GROUP_SLOTS].candidates;
    uint64_t bit = (uint64_t)1 << slot % GROUP_SLOTS;
    if (load_relaxed(slots) & bit) {
        atomic_fetch_and(slots, ~bit);
        spare_further_hits(span_slot_start(span, slot), span->slot_bytes);
        follow_span(span);
    }
}

static void strike_large(uintptr_t address)
{
    struct large_candidate *block = candidates.large.at;
    for (size_t count = candidates.large.count; count > 1; count -= count / 2)
        if (block[count / 2].start <= address)
            block += count / 2;
    size_t size = block->end - block->start;
    size_t piece = block->extent ? large_piece_bytes(block->extent) : size;
    size_t index = min_size((address - block->start) / piece, size / piece - 1);
    uint64_t bit = (uint64_t)1 << index, before = load_relaxed(&block->struck);
    if ((before & bit) || ((before = atomic_fetch_or(&block->struck, bit)) & bit))
        return;
    spare_further_hits(block->start + index * piece, piece);
    if (!before && !candidates.is_census && !block->extent->pointer_free)
        follow(block->extent);
}

/* Markers call this at the same time. */
static void strike(uintptr_t address, uintptr_t holder)
{
    (void)holder;
    if (address >= large_zone.start)
        strike_large(address);
    else if (berths_overlap(address, 1))
        strike_berth(address);
    else
        strike_small(span_around(address), address);
}

static size_t strike_slots_within(struct span *span, struct range range)
{
    size_t first = span_slot_of(span, max_size(range.start, span->start)), struck_slots = 0;
    size_t last = min_size(span_slot_of(span, min_size(range.end, span->start + span->bytes) - 1),
                           span->slots - 1U);
    for (size_t group = first / GROUP_SLOTS; first <= last && group <= last / GROUP_SLOTS;
         group++) {
        _Atomic uint64_t *left = &span_groups(span)[group].candidates;
        size_t base = group * GROUP_SLOTS;
        uint64_t slots = load_relaxed(left) & (UINT64_MAX << excess(first, base)) &
                         (UINT64_MAX >> excess(base + GROUP_SLOTS - 1, last));
        struck_slots += count_bits(slots);
        store_relaxed(left, load_relaxed(left) & ~slots);
    }
    if (struck_slots)
        follow_span(span);
    return struck_slots * span->slot_bytes;
}

size_t strike_within(const range_set *ranges)
{
    size_t bytes = 0;
    for_each (listed, &candidates.spans) {
        struct span *span = *listed;
        for (size_t i = ranges_find(ranges, span->start);
             i < ranges->count && ranges->at[i].start < span->start + span->bytes; i++)
            bytes += strike_slots_within(span, ranges->at[i]);
    }
    for_each (block, &candidates.large)
        if (ranges_overlap(ranges, block->start, block->end)) {
            strike_large(block->start);
            bytes += block->end - block->start;
        }

    /* Berths hold no memory, so they do not count. */
    for (uintptr_t at = regions[REGION_RING].start; berth_around(at); at += BERTH_BYTES)
        if (ranges_overlap(ranges, at, at + BERTH_BYTES))
            strike_berth(at);
    return bytes;
}

struct shadow strike_shadow(bool rough)
{
    struct shadow shadow =
        shadow_describe(candidates.large.count || berths_exist(), berths_exist(), strike);
    one_hit_will_do = shadow.rough = rough;
    return shadow;
}

/* Adds the slots that have been struck off and that no scan has come across since. */
static void add_struck_slots(range_set *blocks, struct span *span)
{
    enum { JOINED_BELOW_BYTES = 128 };
    store_relaxed(&span->struck, false);
    bool resident = span->extent->disposal == DISPOSAL_RESIDENT;
    if (!resident)
        follow(span->extent);
    for (size_t number = 0; number < span->groups; number++) {
        struct group *group = &span_groups(span)[number];
        uint64_t slots = load_relaxed(&group->unread) & ~load_relaxed(&group->candidates);
        store_relaxed(&group->unread, load_relaxed(&group->unread) & ~slots);
        if (slots &&
            span->slot_bytes < JOINED_BELOW_BYTES) /* a range costs more than what is between */
            slots = slots_from_first_to_last(slots);
        for (struct run run; resident && take_run(&slots, &run);)
            ranges_add(blocks, span_slot_start(span, number * GROUP_SLOTS + run.first),
                       span_slot_start(span, number * GROUP_SLOTS + run.first + run.count));
    }
}

/* Reading would fault every page in. Locked pages cannot be dropped, and exist anyway. */
static void empty_bare(page_sieve *keep_written)
{
    ranges_normalise(&struck_bare);
    if (!candidates.is_census && !dormant_are_emptied)
        quarantine_add_dormant(&struck_bare);
    dormant_are_emptied = true;
    if (keep_written && struck_bare.count)
        keep_written(&struck_bare);
    for_each (range, &struck_bare)
        if (keep_written || !shed(range->start, range->end - range->start, SHED_PAGES))
            vector_push(&struck, *range);
    struck.failed |= struck_bare.failed;
    vector_clear(&struck_bare);
}

void strike_take_reached(range_set *blocks, bool stopped, page_sieve *keep_written)
{
    vector_clear(blocks);
    sort_by_address(struck_spans.at, struck_spans.count, sizeof *struck_spans.at);
    for_each (each, &struck_spans)
        add_struck_slots(blocks, each->span);
    blocks->failed |= struck_spans.failed;
    vector_clear(&struck_spans);
    if (stopped)
        empty_bare(keep_written);
    ranges_normalise(&struck);
    ranges_unite(blocks, &struck);
    vector_clear(&struck);
}
