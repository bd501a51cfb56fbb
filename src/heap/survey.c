#include "heap/survey.h"

#include "heap/berth.h"
#include "heap/large.h"
#include "heap/quarantine.h"
#include "os/pages.h"

static void push_extents(range_set *set, const struct extent *list)
{
    for (; list; list = list->next)
        vector_push(set, {list->start, list->start + list->size});
}

static void push_free_extents(range_set *set, const struct zone *zone, enum extent_kind kind)
{
    for (size_t bucket = 0; zone->occupied[kind] >> bucket && bucket < ZONE_BUCKETS - 1; bucket++)
        push_extents(set, zone->buckets[kind][bucket]);
}

/* What is ours and mapped. Somebody else's mapping in a hole is an ordinary root. */
static void add_mapped_part(range_set *set, const struct zone *zone)
{
    LOCAL_RANGES(not_ours);
    push_free_extents(&not_ours, zone, EXTENT_HOLE);
    push_extents(&not_ours, zone->foreign);
    for (const struct extent *block = zone == &large_zone ? large_quarantined : NULL; block;
         block = block->next)
        if (block->disposal == DISPOSAL_UNMAPPED)
            vector_push(&not_ours, {block->start, block->start + block->size});
    ranges_normalise(&not_ours);
    ranges_add(set, zone->start, zone->start + load_relaxed(&zone->top));
    ranges_subtract(set, &not_ours);
}

static void find_hidden(range_set *hidden)
{
    push_free_extents(hidden, &large_zone, EXTENT_IDLE);
    push_free_extents(hidden, &large_zone, EXTENT_CLEAN);
    push_free_extents(hidden, &large_zone, EXTENT_STALE);
    berths_push_unread(hidden);
    for (const struct extent *block = large_partly_read; block; block = block->next) {
        size_t unread = block->pointer_free ? block->size : page_bytes; /* at each end */
        vector_push(hidden, {block->start, block->start + unread});
        vector_push(hidden, {block->start + block->size - unread, block->start + block->size});
    }

    /* A freed block counts as live unless this audit has it in hand, or it cannot hold a pointer.
     */
    for (const struct extent *block = large_quarantined; block; block = block->next)
        if (block->disposal == DISPOSAL_GUARDED ||
            (block->pointer_free && block->disposal != DISPOSAL_UNMAPPED))
            vector_push(hidden, {block->start, block->start + block->size});
    quarantine_add_unread_large(hidden);
    ranges_normalise(hidden);
    quarantine_add_dormant(hidden);
}

void survey_begin(range_set *spans, range_set *hidden)
{
    large_gather_freed();
    lock_acquire(&zones_mapping_lock);
    lock_acquire(&span_zone.lock);
    lock_acquire(&large_zone.lock);
    lock_acquire(&berths_lock);
    add_mapped_part(spans, &span_zone);
    find_hidden(hidden);
}

void survey_add_mapped(range_set *set)
{
    LOCAL_RANGES(mapped);
    add_mapped_part(&mapped, &span_zone);
    add_mapped_part(&mapped, &large_zone);
    berths_push_mapped(&mapped);
    ranges_normalise(&mapped);
    ranges_unite(set, &mapped);
}

void survey_end(void)
{
    lock_release(&berths_lock);
    lock_release(&large_zone.lock);
    lock_release(&span_zone.lock);
    lock_release(&zones_mapping_lock);
}

void survey_drop_shut(range_set *pages)
{
    LOCAL_RANGES(heads);
    for (size_t i = ranges_find(pages, large_zone.start);
         i < pages->count && zone_below_top(&large_zone, pages->at[i].start); i++) {
        struct range range = pages->at[i];
        for (uintptr_t at = max_size(range.start, range.end - MOST_HEAD_PAGES * page_bytes);
             at < range.end; at += page_bytes) {
            const struct extent *block = zone_extent_at(&large_zone, at);
            if (block && block->kind == EXTENT_TAKEN && block->disposal == DISPOSAL_GUARDED)
                ranges_add(&heads, at, at + block->size);
        }
    }
    ranges_subtract(pages, &heads);
}

static void add_occupied_slots(range_set *set, const struct span *span)
{
    for (unsigned group = 0; group < span->groups; group++) {
        /* In this order, a slot that is being freed shows in one of the two. */
        uint64_t slots = span_slots_in(span, group, SLOT_LIVE);
        atomic_thread_fence(memory_order_acquire);
        slots |= span_slots_in(span, group, SLOT_QUARANTINED);
        for (struct run run; take_run(&slots, &run);) {
            uintptr_t start = span_slot_start(span, (size_t)group * GROUP_SLOTS + run.first);
            ranges_add(set, start, start + run.count * span->slot_bytes);
        }
    }
}

bool survey_occupied(range_set *set)
{
    for_each_span (span, 0, UINTPTR_MAX)
        add_occupied_slots(set, span);
    berths_push_occupied(set); /* which lie between the two zones */

    /* A thread that woke during the stop may have been parked with the lock. */
    if (!lock_acquire_within(&large_zone.lock, 10 * NS_PER_MS))
        return false;
    LOCAL_RANGES(vacant);
    for (enum extent_kind kind = 0; kind < FREE_KINDS; kind++)
        push_free_extents(&vacant, &large_zone, kind);
    ranges_add(set, large_zone.start, large_zone.start + load_relaxed(&large_zone.top));
    lock_release(&large_zone.lock);
    ranges_normalise(&vacant);
    ranges_subtract(set, &vacant);
    return !set->failed;
}
