#include "heap/release.h"

#include "base/options.h"
#include "heap/berth.h"
#include "heap/large.h"
#include "heap/quarantine.h"
#include "heap/shelf.h"
#include "heap/strike.h"
#include "os/work.h"

#include <string.h>

enum { INSPECTION_PREFETCH_BYTES = 4 * CACHE_LINE, LARGE_BLOCKS_PER_STEP = 64 };

/* A span that is retired just before its stale pointers go has to be faulted in again. */
enum { AUDITS_UNTIL_RETIRED = 4 };

void (*release_inspector)(uintptr_t start, size_t size);

static struct tally tally;
static size_t stuck_bytes;

/* Guards those two while several threads are ending spans. */
static struct lock tally_lock = LOCK_OF_RANK(LOCK_WORKLIST);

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
        visit_slots(span, group, slots, release_inspector);
    }
}

/* Reading a block that was hardly used maps all of its pages, so the largest are left out. */
static void inspect_large(const struct extent *block)
{
    if (block->disposal == DISPOSAL_RESIDENT ||
        (block->disposal == DISPOSAL_DISCARDED && block->size <= option(unmap_min)))
        release_inspector(block->start, block->size);
}

void release_inspect_all(void)
{
    for_each_span (span, 0, UINTPTR_MAX)
        inspect_span(span);
    large_gather_freed();
    for (const struct extent *block = large_quarantined; block; block = block->next)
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

static bool is_stuck(struct span *span, bool released_none)
{
    span->audits_stuck =
        released_none ? span->audits_stuck + (span->audits_stuck < AUDITS_UNTIL_RETIRED) : 0;
    return span->audits_stuck == AUDITS_UNTIL_RETIRED && span_is_dead(span) &&
           2 * span_count(span, SLOT_QUARANTINED) >= span->slots;
}

/* Returns the bytes of the candidates that were left. */
static size_t clear_candidates(struct span *span, bool release)
{
    shadow_clear(span->start, span->bytes);
    size_t unreached = 0;
    store_relaxed(&span->struck, false);
    for (unsigned number = 0; number < span->groups; number++) {
        struct group *group = &span_groups(span)[number];
        store_relaxed(&group->unread, 0);
        uint64_t slots = load_relaxed(&group->candidates);
        if (!slots)
            continue;
        store_relaxed(&group->candidates, 0);
        unreached += (size_t)count_bits(slots) * span->slot_bytes;
        if (release)
            free_slots(span, number, slots);
    }
    return unreached;
}

/* From the top down, so that the lowest spans end up first in line. */
static void release_slice(size_t slice)
{
    struct tally part = {0};
    struct span *changed[SPANS_PER_SLICE];
    size_t count = 0, stuck = 0, end = candidates.spans.count - slice * SPANS_PER_SLICE;
    for (size_t i = end; i-- > excess(end, SPANS_PER_SLICE);) {
        struct span *span = candidates.spans.at[i];
        if (release_inspector)
            inspect_span(span);
        size_t unreached = clear_candidates(span, true);
        bool retired = load_relaxed(&span->place) == SPAN_RETIRED;
        part.unreached_bytes += unreached;
        if (retired) {
            part.unreached_unmapped_bytes += unreached;
            part.held_unmapped_bytes +=
                (size_t)span_count(span, SLOT_QUARANTINED) * span->slot_bytes;
        }
        if (candidates.is_whole && is_stuck(span, !unreached && !retired))
            stuck += span->bytes;
        if (unreached || span_is_left_over(span))
            changed[count++] = span;
    }
    shelves_reconsider(changed, count);
    add_relaxed(&usage.released, part.unreached_bytes);
    lock_acquire(&tally_lock);
    tally.unreached_bytes += part.unreached_bytes;
    tally.unreached_unmapped_bytes += part.unreached_unmapped_bytes;
    tally.held_unmapped_bytes += part.held_unmapped_bytes;
    stuck_bytes += stuck;
    lock_release(&tally_lock);
}

/* If the work is given up, the rest is held. */
static void end_spans(bool release)
{
    /* Only the auditing thread is ready to touch blocks and to report on them. */
    bool alone = release_inspector || fences || option(on_free) == ON_FREE_KEEP;
    while (release && candidates.spans.count && work_step())
        candidates.spans.count -=
            quarantine_in_slices(release_slice, candidates.spans.count, alone);
    for_each (span, &candidates.spans) {
        size_t unreached = clear_candidates(*span, false);
        tally.unreached_bytes += release ? 0 : unreached;
    }
    vector_clear(&candidates.spans);
}

static void end_berths(bool release)
{
    size_t unreached = berths_end(release);
    tally.unreached_bytes += unreached;
    tally.unreached_unmapped_bytes += unreached;
    tally.held_unmapped_bytes += candidates.bytes_in_berths - unreached;
    add_relaxed(&usage.released, release ? unreached : 0);
    add_relaxed(&usage.unmapped, release ? -unreached : 0);
}

static void end_large(bool release)
{
    size_t held_blocks = dormant.blocks, done = 0;
    bool going_on = true;
    LOCAL_RANGES(asleep);
    for_each (block, &candidates.large) {
        if (release && done++ % LARGE_BLOCKS_PER_STEP == 0) {
            large_hand_back_released();
            going_on = work_step();
        }
        size_t size = block->end - block->start;
        shadow_clear(block->start, size);
        if (release && release_inspector)
            inspect_large(block->extent);
        bool unmapped = release && block->extent->disposal != DISPOSAL_RESIDENT;
        bool unreached = !load_relaxed(&block->struck) &&
                         (!release || (going_on && large_release(block->extent)));
        tally.unreached_bytes += unreached ? size : 0;

        /* A pointer into a row holds all of it, but only the blocks that are pointed to count. */
        if (release && !unreached && block->extent->piece_pages) {
            size_t held =
                count_bits(load_relaxed(&block->struck)) * large_piece_bytes(block->extent);
            add_relaxed(&candidates.bytes, held - size);
            size = held;
        }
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
    vector_clear(&candidates.large);
    if (release)
        large_hand_back_released();
}

/* Stale pointers can hold whole spans for good, but need not hold their pages. */
static void retire_if_much_is_stuck(void)
{
    enum { SHARE_OF_HEAP = 32, MOSTLY = 2 };
    if (stuck_bytes > max_size(MIB, usage_heap_bytes() / SHARE_OF_HEAP))
        shelves_retire_dead(MOSTLY, AUDITS_UNTIL_RETIRED);
}

struct tally release_candidates(bool release)
{
    if (release && fences && fences->inspect)
        fences->inspect();
    size_t asleep_bytes = release && candidates.is_whole ? dormant.bytes : 0;
    strike_forget();
    tally = (struct tally){0};
    stuck_bytes = 0;
    end_spans(release);
    end_berths(release);
    end_large(release);
    tally.held_bytes = load_relaxed(&candidates.bytes) - tally.unreached_bytes + asleep_bytes;
    tally.held_unmapped_bytes =
        min_size(tally.held_unmapped_bytes + asleep_bytes, tally.held_bytes);
    if (release) {
        zone_vacate(&span_zone);
        zone_vacate(&large_zone);
    }
    if (release && candidates.is_whole)
        retire_if_much_is_stuck();
    return tally;
}
