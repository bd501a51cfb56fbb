#include "heap/quarantine.h"

#include "heap/chunk.h"
#include "heap/large.h"
#include "heap/shadow.h"
#include "heap/shelf.h"
#include "os/work.h"

#define FREED_PER_DORMANT_BLOCK (256 * KIB)

/* Fewer spans are not worth waking anybody for, and more would make a step long. */
enum { LEAST_SHARED_SPANS = 2048, MOST_SHARED_SPANS = 4096 };

struct candidates candidates;
struct dormant dormant;
void (*quarantine_sharer)(slice_work *work, size_t slices);

/* The spans from this one on have been listed, but not yet looked into. */
static size_t first_listed;
static uint32_t oldest_epoch;

size_t quarantine_in_slices(slice_work *work, size_t spans, bool alone)
{
    if (alone || !quarantine_sharer || spans < LEAST_SHARED_SPANS) {
        work(0);
        return min_size(spans, SPANS_PER_SLICE);
    }
    spans = min_size(spans, MOST_SHARED_SPANS);
    quarantine_sharer(work, (spans + SPANS_PER_SLICE - 1) / SPANS_PER_SLICE);
    return spans;
}

static size_t choose_in_span(struct span *span)
{
    size_t chosen = 0;
    for (unsigned group = 0; group < span->groups; group++) {
        uint64_t slots =
            span_slots_in(span, group, candidates.is_census ? SLOT_LIVE : SLOT_QUARANTINED);
        if (slots && oldest_epoch)
            slots &= span_taken_since(span, group, oldest_epoch);
        if (!slots)
            continue;
        store_relaxed(&span_groups(span)[group].candidates, slots);
        store_relaxed(&span_groups(span)[group].unread, slots);
        chosen += count_bits(slots);
        for (struct run run; take_run(&slots, &run);)
            shadow_paint(span_slot_start(span, group * GROUP_SLOTS + run.first),
                         run.count * span->slot_bytes);
    }
    return chosen * span->slot_bytes;
}

/* Leaves NULL in place of a span that the audit has no business with. */
static void choose_slice(size_t slice)
{
    size_t first = first_listed + slice * SPANS_PER_SLICE, bytes = 0;
    for (size_t i = first; i < min_size(first + SPANS_PER_SLICE, candidates.spans.count); i++) {
        struct span **span = &candidates.spans.at[i];
        size_t chosen = choose_in_span(*span);
        if (!chosen && (oldest_epoch || !span_is_left_over(*span)))
            *span = NULL;
        bytes += chosen;
    }
    add_relaxed(&candidates.bytes, bytes);
}

static void choose_in_listed(void)
{
    size_t kept = first_listed, end = candidates.spans.count;
    for (size_t at = kept; first_listed < end;) {
        first_listed += quarantine_in_slices(choose_slice, end - first_listed, false);
        for (; at < first_listed; at++)
            if (candidates.spans.at[at])
                candidates.spans.at[kept++] = candidates.spans.at[at];
    }
    first_listed = candidates.spans.count = kept;
}

/* Returns false from when the work should be given up. */
static bool list(struct span *span)
{
    vector_push(&candidates.spans, span);
    if (candidates.spans.count - first_listed <
        (quarantine_sharer ? MOST_SHARED_SPANS : SPANS_PER_SLICE))
        return true;
    choose_in_listed();
    return work_step();
}

static void begin(bool census, uint32_t first_epoch)
{
    invariant(!candidates.spans.count && !candidates.large.count);
    chunks_tidy();
    store_relaxed(&candidates.bytes, 0);
    candidates.is_census = census;
    candidates.is_whole = !first_epoch;
    oldest_epoch = first_epoch;
    first_listed = 0;
}

/* A census has no use for `extent`. */
static void choose_live_large(void)
{
    lock_acquire(&large_zone.lock);
    for (struct extent *block = zone_extent_at(&large_zone, large_zone.start); block;
         block = zone_extent_at(&large_zone, block->start + block->size))
        if (block->kind == EXTENT_LIVE)
            vector_push(&candidates.large, {block->start, block->start + block->size, NULL, 0});
    lock_release(&large_zone.lock);
}

static void choose_freed_large(void)
{
    large_gather_freed();
    for (struct extent *block = large_quarantined; block; block = block->next)
        if (block->epoch >= oldest_epoch) {
            block->audits += block->audits < AUDITS_UNTIL_STUCK;
            vector_push(&candidates.large, {block->start, block->start + block->size, block, 0});
        }
    sort_by_address(candidates.large.at, candidates.large.count, sizeof *candidates.large.at);
}

static size_t finish(void)
{
    choose_in_listed();
    size_t bytes = candidates.is_census ? 0 : berths_choose(oldest_epoch);
    candidates.bytes_in_berths = bytes;
    (candidates.is_census ? choose_live_large : choose_freed_large)();
    for_each (each, &candidates.large) {
        shadow_paint(each->start, each->end - each->start);
        bytes += each->end - each->start;
    }
    return add_relaxed(&candidates.bytes, bytes) + bytes;
}

static void wake_dormant(void)
{
    for (struct extent *block; (block = large_dormant);) {
        extent_unlink(block);
        extent_link(&large_quarantined, block);
    }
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

static size_t choose_everywhere(bool census)
{
    begin(census, 0);
    for_each_span (span, 0, UINTPTR_MAX)
        if (!list(span))
            break;
    return finish();
}

size_t quarantine_choose_all(void)
{
    if (atomic_exchange(&dormant.called, false) ||
        usage_freed_bytes() - dormant.freed_before >= dormant.blocks * FREED_PER_DORMANT_BLOCK)
        wake_dormant();
    return choose_everywhere(false);
}

size_t quarantine_choose_live(void)
{
    return choose_everywhere(true);
}

size_t quarantine_choose_young(uint32_t first_epoch, const range_set *pages)
{
    begin(false, first_epoch);
    uintptr_t done = 0;
    for_each (range, pages)
        for_each_span (span, max_size(range->start, done), range->end) {
            if (span_last_taken(span) >= first_epoch)
                vector_push(&candidates.spans, span);
            done = span->start + span->bytes;
        }
    return finish();
}

void quarantine_add_unread_large(range_set *blocks)
{
    for_each (block, &candidates.large)
        if (block->extent && block->extent->disposal != DISPOSAL_UNMAPPED &&
            (!load_relaxed(&block->struck) || block->extent->disposal != DISPOSAL_RESIDENT))
            vector_push(blocks, {block->start, block->end});
}
