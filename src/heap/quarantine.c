#include "heap/quarantine.h"

#include "base/options.h"
#include "heap/chunk.h"
#include "heap/large.h"
#include "heap/shadow.h"
#include "heap/shed.h"
#include "heap/shelf.h"
#include "os/guard.h"
#include "os/work.h"

#include <string.h>

enum { INSPECTION_PREFETCH_BYTES = 4 * CACHE_LINE };

struct large_candidate {
    uintptr_t start, end;
    struct extent *extent;
    _Atomic bool struck;
};

void (*quarantine_inspector)(uintptr_t start, size_t size);

static VECTOR(struct span *) spans;
static VECTOR(struct large_candidate) large_blocks; /* sorted */
static size_t chosen_bytes, chosen_in_berths, stuck_bytes;
static bool is_census, is_whole, one_hit_will_do;

/* Thousands of large blocks that stay pointed to would make every audit slow. Those without pages
 * lie dormant, until so much has been freed that looking at them all is cheap beside it. */
enum { DORMANT_FROM_BLOCKS = 256 };
#define FREED_PER_DORMANT_BLOCK (256 * KIB)
static struct {
    range_set addresses;
    size_t blocks, bytes, freed_before;
    _Atomic bool called;
} dormant;

static struct lock struck_lock = LOCK_OF_RANK(LOCK_WORKLIST);

/* Freed memory that is pointed to, and so may have had a pointer stored in it. What has its pages
 * must be read. What has lost them is `bare`, and loses them again. Neither is in order. */
static range_set struck, struck_bare;
static VECTOR(struct {
    uintptr_t start;
    struct span *span;
}) struck_spans;

static void choose_in_span(struct span *span, enum slot_state state, uint32_t first_epoch)
{
    size_t chosen = 0;
    for (unsigned group = 0; group < span->groups; group++) {
        uint64_t slots = span_slots_in(span, group, state);
        if (slots && first_epoch)
            slots &= span_taken_since(span, group, first_epoch);
        if (!slots || !vector_reserve(&spans, spans.count + 1))
            continue;
        store_relaxed(&span_groups(span)[group].candidates, slots);
        store_relaxed(&span_groups(span)[group].unread, slots);
        chosen += count_bits(slots);
        for (struct run run; take_run(&slots, &run);)
            shadow_paint(span_slot_start(span, group * GROUP_SLOTS + run.first),
                         run.count * span->slot_bytes);
    }
    if (chosen || (load_relaxed(&span->place) == SPAN_RETIRED && !first_epoch))
        vector_push(&spans, span);
    chosen_bytes += chosen * span->slot_bytes;
}

static void begin(bool census)
{
    invariant(!spans.count && !large_blocks.count);
    chosen_bytes = chosen_in_berths = stuck_bytes = 0;
    chunks_tidy();
    is_census = census;
    vector_clear(&struck);
    vector_clear(&struck_bare);
    vector_clear(&struck_spans);
    if (!census)
        quarantine_add_dormant(&struck_bare);
}

/* For a census, those are the live ones, and have no `extent`. */
static size_t choose_large(enum extent_kind kind, uint32_t first_epoch)
{
    bool live = kind == EXTENT_LIVE;
    is_whole = !first_epoch;
    chosen_in_berths = live ? 0 : berths_choose(first_epoch);
    chosen_bytes += chosen_in_berths;
    lock_acquire(&large_zone.lock);
    struct extent *block = live ? zone_extent_at(&large_zone, large_zone.start) : large_quarantined;
    for (; block;
         block = live ? zone_extent_at(&large_zone, block->start + block->size) : block->next)
        if (block->kind == kind && block->epoch >= first_epoch) {
            block->audits += !live && block->audits < AUDITS_UNTIL_STUCK;
            vector_push(&large_blocks,
                        {block->start, block->start + block->size, live ? NULL : block, false});
        }
    lock_release(&large_zone.lock);
    sort_by_address(large_blocks.at, large_blocks.count, sizeof *large_blocks.at);
    for_each (each, &large_blocks) {
        shadow_paint(each->start, each->end - each->start);
        chosen_bytes += each->end - each->start;
    }
    return chosen_bytes;
}

static void wake_dormant(void)
{
    lock_acquire(&large_zone.lock);
    for (struct extent *block; (block = large_dormant);) {
        extent_unlink(block);
        extent_link(&large_quarantined, block);
    }
    lock_release(&large_zone.lock);
    vector_clear(&dormant.addresses);
    dormant.blocks = dormant.bytes = 0;
    dormant.freed_before = usage_freed_bytes();
}

void quarantine_call_dormant(void)
{
    atomic_store(&dormant.called, true);
}

void quarantine_add_dormant(range_set *set)
{
    if (!dormant.addresses.failed)
        ranges_unite(set, &dormant.addresses);
}

void quarantine_unmap(void)
{
    wake_dormant();
    chunks_tidy();
    chunks_unmap_spare();
    berths_unmap(true);
    large_unmap_quarantined();
    shelves_retire_dead(UINT16_MAX, 0);
    shelves_unmap_retired();
}

size_t quarantine_choose_all(void)
{
    if (atomic_exchange(&dormant.called, false) ||
        usage_freed_bytes() - dormant.freed_before >= dormant.blocks * FREED_PER_DORMANT_BLOCK)
        wake_dormant();
    begin(false);
    for_each_span (span, 0, UINTPTR_MAX) {
        if (!work_step())
            break;
        choose_in_span(span, SLOT_QUARANTINED, 0);
    }
    return choose_large(EXTENT_QUARANTINED, 0);
}

size_t quarantine_choose_young(uint32_t first_epoch, const range_set *pages)
{
    begin(false);
    uintptr_t done = 0;
    for_each (range, pages)
        for_each_span (span, max_size(range->start, done), range->end) {
            if (span_last_taken(span) >= first_epoch)
                choose_in_span(span, SLOT_QUARANTINED, first_epoch);
            done = span->start + span->bytes;
        }
    return choose_large(EXTENT_QUARANTINED, first_epoch);
}

size_t quarantine_choose_live(void)
{
    begin(true);
    for_each_span (span, 0, UINTPTR_MAX)
        choose_in_span(span, SLOT_LIVE, 0);
    return choose_large(EXTENT_LIVE, 0);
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
    if (is_census || span_pool(span) != POOL_ORDINARY || load_relaxed(&span->struck) ||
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
    struct large_candidate *block = large_blocks.at;
    for (size_t count = large_blocks.count; count > 1; count -= count / 2)
        if (block[count / 2].start <= address)
            block += count / 2;
    bool first = !load_relaxed(&block->struck) && !atomic_exchange(&block->struck, true);
    if (first)
        spare_further_hits(block->start, block->end - block->start);
    if (first && !is_census && !block->extent->pointer_free)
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
        _Atomic uint64_t *candidates = &span_groups(span)[group].candidates;
        size_t base = group * GROUP_SLOTS;
        uint64_t slots = load_relaxed(candidates) & (UINT64_MAX << excess(first, base)) &
                         (UINT64_MAX >> excess(base + GROUP_SLOTS - 1, last));
        struck_slots += count_bits(slots);
        store_relaxed(candidates, load_relaxed(candidates) & ~slots);
    }
    if (struck_slots)
        follow_span(span);
    return struck_slots * span->slot_bytes;
}

size_t quarantine_strike_within(const range_set *ranges)
{
    size_t bytes = 0;
    for_each (listed, &spans) {
        struct span *span = *listed;
        for (size_t i = ranges_find(ranges, span->start);
             i < ranges->count && ranges->at[i].start < span->start + span->bytes; i++)
            bytes += strike_slots_within(span, ranges->at[i]);
    }
    for_each (block, &large_blocks)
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

struct shadow quarantine_shadow(bool rough)
{
    struct shadow shadow =
        shadow_describe(large_blocks.count || berths_exist(), berths_exist(), strike);
    one_hit_will_do = shadow.rough = rough;
    return shadow;
}

/* Adds the slots that have been struck off and that no scan has come across since. */
static void add_struck_slots(range_set *blocks, struct span *span)
{
    store_relaxed(&span->struck, false);
    if (span->extent->disposal != DISPOSAL_RESIDENT) {
        follow(span->extent);
        return;
    }
    for (size_t number = 0; number < span->groups; number++) {
        struct group *group = &span_groups(span)[number];
        uint64_t slots = load_relaxed(&group->unread) & ~load_relaxed(&group->candidates);
        store_relaxed(&group->unread, load_relaxed(&group->unread) & ~slots);
        for (struct run run; take_run(&slots, &run);)
            ranges_add(blocks, span_slot_start(span, number * GROUP_SLOTS + run.first),
                       span_slot_start(span, number * GROUP_SLOTS + run.first + run.count));
    }
}

/* Reading would fault every page in. Locked pages cannot be dropped, and exist anyway. */
static void empty_bare(page_sieve *keep_written)
{
    ranges_normalise(&struck_bare);
    if (keep_written && struck_bare.count)
        keep_written(&struck_bare);
    for_each (range, &struck_bare)
        if (keep_written || !shed(range->start, range->end - range->start, SHED_PAGES))
            vector_push(&struck, *range);
    struck.failed |= struck_bare.failed;
    vector_clear(&struck_bare);
}

void quarantine_take_struck(range_set *blocks, bool stopped, page_sieve *keep_written)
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

void quarantine_add_unread_large(range_set *blocks)
{
    for_each (block, &large_blocks)
        if (block->extent && block->extent->disposal != DISPOSAL_UNMAPPED &&
            (!load_relaxed(&block->struck) || block->extent->disposal != DISPOSAL_RESIDENT))
            vector_push(blocks, {block->start, block->end});
}

/* Visits the slots in as few pieces as will leave out the gaps between them. */
static void visit_slots(const struct span *span, unsigned group, uint64_t slots,
                        void (*visit)(uintptr_t start, size_t size))
{
    for (struct run run; take_run(&slots, &run);) {
        size_t together = classes.gap_bytes ? 1 : run.count;
        for (size_t slot = run.first; slot < run.first + run.count; slot += together)
            visit(span_slot_start(span, (size_t)group * GROUP_SLOTS + slot),
                  together * span->slot_bytes - classes.gap_bytes);
    }
}

static void wipe(uintptr_t start, size_t size)
{
    memset((void *)start, 0, size);
}

static void inspect_span(const struct span *span)
{
    for (unsigned group = 0; group < span->groups; group++)
        slots_prefetch(span_slot_start(span, (size_t)group * GROUP_SLOTS), span->slot_bytes,
                       span_slots_in(span, group, SLOT_QUARANTINED), INSPECTION_PREFETCH_BYTES);
    for (unsigned group = 0; group < span->groups; group++) {
        uint64_t slots = span_slots_in(span, group, SLOT_QUARANTINED);
        atomic_thread_fence(memory_order_acquire); /* pairs with the store that follows the wipe */
        visit_slots(span, group, slots, quarantine_inspector);
    }
}

/* Reading a block that was hardly used maps all of its pages, so the largest are left out. */
static void inspect_large(const struct extent *block)
{
    if (block->disposal == DISPOSAL_RESIDENT ||
        (block->disposal == DISPOSAL_DISCARDED && block->size <= option(unmap_min)))
        quarantine_inspector(block->start, block->size);
}

void quarantine_inspect_all(void)
{
    for_each_span (span, 0, UINTPTR_MAX)
        inspect_span(span);
    lock_acquire(&large_zone.lock);
    const struct extent *block = large_quarantined; /* only an audit changes the rest of the list */
    lock_release(&large_zone.lock);
    for (; block; block = block->next)
        inspect_large(block);
}

static void free_slots(struct span *span, unsigned group, uint64_t slots)
{
    size_t first = (size_t)group * GROUP_SLOTS;
    if (option(on_free) == ON_FREE_KEEP)
        visit_slots(span, group, slots, wipe);
    invariant((span_slots_in(span, group, SLOT_QUARANTINED) & slots) == slots);
    atomic_thread_fence(memory_order_release);

    /* Other threads are storing to the neighbours, and may take a slot as soon as it is free. So
     * each state is stored once, which memset does not promise. */
    _Atomic uint64_t *words = (void *)&span->states[first];
    if (slots == UINT64_MAX)
        for (size_t word = 0; word < GROUP_SLOTS / sizeof *words; word++)
            store_relaxed(&words[word], UINT64_MAX / UINT8_MAX * SLOT_FREE);
    else
        for_each_bit (slot, slots)
            store_relaxed(&span->states[first + slot], SLOT_FREE);
}

static void note_stuck(struct span *span, bool stuck)
{
    span->audits_stuck = stuck ? span->audits_stuck + (span->audits_stuck < AUDITS_UNTIL_STUCK) : 0;
    if (span->audits_stuck == AUDITS_UNTIL_STUCK && span_is_dead(span) &&
        2 * span_count(span, SLOT_QUARANTINED) >= span->slots)
        stuck_bytes += span->bytes;
}

static size_t end_in_span(struct span *span, bool release, struct tally *tally)
{
    shadow_clear(span->start, span->bytes);
    if (release && quarantine_inspector)
        inspect_span(span);
    size_t unreached = 0;
    store_relaxed(&span->struck, false);
    for (unsigned group = 0; group < span->groups; group++) {
        store_relaxed(&span_groups(span)[group].unread, 0);
        _Atomic uint64_t *candidates = &span_groups(span)[group].candidates;
        uint64_t slots = load_relaxed(candidates);
        if (!slots)
            continue;
        store_relaxed(candidates, 0);
        unreached += (size_t)count_bits(slots) * span->slot_bytes;
        if (release)
            free_slots(span, group, slots);
    }
    bool retired = load_relaxed(&span->place) == SPAN_RETIRED;
    if (retired && release) {
        tally->unreached_unmapped_bytes += unreached;
        tally->held_unmapped_bytes += (size_t)span_count(span, SLOT_QUARANTINED) * span->slot_bytes;
    }
    if (release && is_whole)
        note_stuck(span, !unreached && !retired);
    if (release && (unreached || retired))
        shelf_reconsider(span);
    return unreached;
}

/* Stale pointers can hold whole spans for good, but need not hold their pages. */
static void retire_if_much_is_stuck(void)
{
    enum { SHARE_OF_HEAP = 32, MOSTLY = 2 };
    if (stuck_bytes > max_size(MIB, usage_heap_bytes() / SHARE_OF_HEAP))
        shelves_retire_dead(MOSTLY, AUDITS_UNTIL_STUCK);
}

static void open_unreached_runs(void)
{
    for (size_t first = 0, end; first < large_blocks.count; first = end + (end == first)) {
        const struct large_candidate *blocks = large_blocks.at;
        for (end = first; end < large_blocks.count && !load_relaxed(&blocks[end].struck) &&
                          blocks[end].extent->disposal == DISPOSAL_GUARDED &&
                          blocks[end].extent->guard == GUARD_SHUT &&
                          (end == first || blocks[end].start == blocks[end - 1].end);)
            end++;
        if (end > first + 1)
            large_open(blocks[first].extent, blocks[end - 1].end - blocks[first].start,
                       end - first);
    }
}

struct tally quarantine_end(bool release)
{
    struct tally tally = {0};
    if (release && fences && fences->inspect)
        fences->inspect();

    /* From the top down, so that the lowest spans end up first in line. If the work is given up,
     * the rest is held. */
    while (spans.count) {
        bool releasing = release && work_step();
        size_t unreached = end_in_span(spans.at[--spans.count], releasing, &tally);
        tally.unreached_bytes += releasing == release ? unreached : 0;
        add_relaxed(&usage.released, releasing ? unreached : 0);
    }
    size_t in_berths = berths_end(release);
    tally.unreached_bytes += in_berths;
    tally.unreached_unmapped_bytes += in_berths;
    tally.held_unmapped_bytes += chosen_in_berths - in_berths;
    add_relaxed(&usage.released, release ? in_berths : 0);
    add_relaxed(&usage.unmapped, release ? -in_berths : 0);

    if (release) {
        large_vacate_unwanted();
        open_unreached_runs();
    }
    size_t held_blocks = dormant.blocks, asleep_bytes = release && is_whole ? dormant.bytes : 0;
    LOCAL_RANGES(asleep);
    for_each (block, &large_blocks) {
        size_t size = block->end - block->start;
        shadow_clear(block->start, size);
        if (release && quarantine_inspector)
            inspect_large(block->extent);
        bool unmapped = block->extent && block->extent->disposal != DISPOSAL_RESIDENT;
        bool unreached = !load_relaxed(&block->struck) &&
                         (!release || (work_step() && large_release(block->extent)));
        tally.unreached_bytes += unreached ? size : 0;
        add_relaxed(&usage.released, release && unreached ? size : 0);
        if (unmapped)
            *(unreached ? &tally.unreached_unmapped_bytes : &tally.held_unmapped_bytes) += size;
        if (release && !unreached &&
            large_hold(block->extent, ++held_blocks > DORMANT_FROM_BLOCKS)) {
            ranges_add(&asleep, block->start, block->end);
            dormant.blocks++;
            dormant.bytes += size;
        }
    }
    ranges_unite(&dormant.addresses, &asleep);
    if (release) {
        zone_vacate(&span_zone);
        large_vacate_surplus();
    }
    vector_clear(&spans);
    vector_clear(&large_blocks);
    tally.held_bytes = chosen_bytes - tally.unreached_bytes + asleep_bytes;
    tally.held_unmapped_bytes =
        min_size(tally.held_unmapped_bytes + asleep_bytes, tally.held_bytes);
    if (release && is_whole)
        retire_if_much_is_stuck();
    return tally;
}
