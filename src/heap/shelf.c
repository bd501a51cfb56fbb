#include "heap/shelf.h"

#include "base/options.h"
#include "base/stats.h"
#include "heap/retire.h"
#include "heap/shed.h"
#include "os/budget.h"
#include "os/pages.h"
#include "os/work.h"

/* A span with less than this share free waits at the back, as it gives little per visit. */
enum { SCANT_SHARE = 8 };

struct shelf {
    struct lock lock;
    struct span *first, *last;
} OWN_LINE;

static struct shelf shelves[BIN_COUNT];

void shelves_init(void)
{
    for (size_t bin = 0; bin < BIN_COUNT; bin++)
        shelves[bin].lock.rank = LOCK_CLASS;
}

static void unlist(struct shelf *shelf, struct span *span)
{
    *(span->previous ? &span->previous->next : &shelf->first) = span->next;
    *(span->next ? &span->next->previous : &shelf->last) = span->previous;
    store_relaxed(&span->place, SPAN_FULL);
}

static void list_if_useful(struct shelf *shelf, struct span *span, unsigned free_slots)
{
    store_relaxed(&span->place, free_slots ? SPAN_LISTED : SPAN_FULL);
    if (!free_slots)
        return;
    store_relaxed(&span->listed_for, 0);
    bool scant = free_slots * SCANT_SHARE < span->slots;
    span->previous = scant ? shelf->last : NULL;
    span->next = scant ? NULL : shelf->first;
    *(span->previous ? &span->previous->next : &shelf->first) = span;
    *(span->next ? &span->next->previous : &shelf->last) = span;
}

struct span *shelf_exchange(unsigned bin, struct span *old)
{
    struct shelf *shelf = &shelves[bin];
    lock_acquire(&shelf->lock);
    /* Count under the lock: an audit that released slots earlier left the span to its owner. */
    if (old)
        list_if_useful(shelf, old, span_count(old, SLOT_FREE));
    struct span *span = shelf->first;
    if (span) {
        unlist(shelf, span);
        store_relaxed(&span->place, SPAN_OWNED);
    }
    lock_release(&shelf->lock);
    return span;
}

void shelf_give_up(struct span *span)
{
    struct shelf *shelf = &shelves[span->bin];
    lock_acquire(&shelf->lock);
    list_if_useful(shelf, span, span_count(span, SLOT_FREE));
    lock_release(&shelf->lock);
}

/* Locks: the shelf's. */
static size_t count_retired(struct span *span)
{
    size_t bytes = (size_t)span_count(span, SLOT_QUARANTINED) * span->slot_bytes;
    usage_count_shed(bytes - span->retired_bytes, 0, 0);
    return span->retired_bytes = (uint32_t)bytes;
}

size_t shelf_retire(struct span *span)
{
    struct shelf *shelf = &shelves[span->bin];
    size_t addresses = span->bytes, descriptor = span_descriptor_bytes(span);
    lock_acquire(&shelf->lock);
    span->extent->disposal = DISPOSAL_DISCARDED;
    store_relaxed(&span->place, SPAN_RETIRED);
    size_t freed = count_retired(span);
    lock_release(&shelf->lock);
    add_relaxed(&usage.retired, freed);
    usage_count_shed(0, addresses, descriptor);
    return freed;
}

/* Returns whether the span is to be destroyed. Locks: the shelf's. */
static bool reconsider(struct shelf *shelf, struct span *span)
{
    bool swept = false;
    if (span->place == SPAN_LISTED)
        unlist(shelf, span);
    if (span->place == SPAN_RETIRED) {
        bool cleared = !count_retired(span);
        if (cleared && span->kept) {
            span->extent->disposal = DISPOSAL_RESIDENT;
            store_release(&span->place, SPAN_OWNED);
        }
        swept = cleared && !span->kept;
    } else if (span->place != SPAN_OWNED) {
        unsigned free_slots = span_count(span, SLOT_FREE);
        swept = free_slots == span_usable_slots(span) && option(sweep);
        if (!swept)
            list_if_useful(shelf, span, free_slots);
    }
    return swept;
}

void shelves_reconsider(struct span **spans, size_t count)
{
    struct span *swept = NULL;
    for (size_t first = 0; first < count; first++) {
        if (!spans[first])
            continue;
        unsigned bin = spans[first]->bin;
        lock_acquire(&shelves[bin].lock);
        for (size_t i = first; i < count; i++) {
            struct span *span = spans[i];
            if (!span || span->bin != bin)
                continue;
            spans[i] = NULL;
            if (reconsider(&shelves[bin], span)) {
                span->next = swept;
                swept = span;
            }
        }
        lock_release(&shelves[bin].lock);
    }
    spans_destroy(swept);
}

size_t shelf_purge_slots(struct span *span, size_t from, size_t to)
{
    size_t purged = 0;
    for (size_t first = from, beyond; first < to; first = beyond + 1) {
        beyond = first;
        while (beyond < to && load_relaxed(&span->states[beyond]) == SLOT_FREE)
            beyond++;
        uintptr_t start = align_up(span_slot_start(span, first), page_bytes);
        uintptr_t end = span_slot_start(span, beyond) - classes.gap_bytes; /* the next slot's too */
        end = beyond == span->slots && !fences ? span->start + span->bytes : end;
        size_t size = excess(align_down(end, page_bytes), start);
        if (size && shed(start, size, SHED_PAGES)) {
            purged += size;
            span->bare = true;
        }
    }
    return purged;
}

/* Spans of long slots that have been listed for so many calls are not needed soon. */
static bool is_long_unused(struct span *span)
{
    enum { CALLS = 4, FROM_SLOT_BYTES = 2048 };
    if (span->slot_bytes < FROM_SLOT_BYTES || load_relaxed(&span->listed_for) > CALLS)
        return false;
    return add_relaxed(&span->listed_for, 1) == CALLS;
}

size_t shelves_purge(bool all)
{
    size_t purged = 0;
    for (uintptr_t at = 0; option(purge) && work_step();) {
        struct span *span = span_first_in(at, UINTPTR_MAX);
        if (!span)
            break;
        at = span->start + span->bytes;
        if (span->place != SPAN_LISTED && span->place != SPAN_RETIRED)
            continue;
        unsigned free_slots = span_count(span, SLOT_FREE);
        if (free_slots == span_usable_slots(span) && option(sweep)) {
            shelves_reconsider(&span, 1); /* emptied while a thread owned it */
        } else if (2 * free_slots >= span_usable_slots(span) && (all || is_long_unused(span))) {
            lock_acquire(&shelves[span->bin].lock);
            purged += span->place == SPAN_LISTED ? shelf_purge_slots(span, 0, span->slots) : 0;
            lock_release(&shelves[span->bin].lock);
        }
    }
    stat_add(bytes_purged, purged);
    return purged;
}

/* Takes the span off its shelf if it is dead, and `least_share` of it or more is in quarantine. */
static bool take_if_dead(struct span *span, unsigned least_share)
{
    struct shelf *shelf = &shelves[span->bin];
    if (!span_is_dead(span))
        return false;
    lock_acquire(&shelf->lock);
    bool taken = (span->place == SPAN_LISTED || span->place == SPAN_FULL) && !span->guard &&
                 span_is_dead(span) &&
                 span_count(span, SLOT_QUARANTINED) * least_share >= span->slots;
    if (taken && span->place == SPAN_LISTED)
        unlist(shelf, span);
    if (taken)
        store_relaxed(&span->place, SPAN_OWNED);
    lock_release(&shelf->lock);
    return taken;
}

size_t shelves_retire_dead(unsigned least_share, unsigned least_audits)
{
    enum { MOST_BYTES_PER_CALL = 8 * MIB };
    size_t retired = 0;
    for (uintptr_t at = 0; retire_is_allowed() && work_step();) {
        struct span *span = span_first_in(at, UINTPTR_MAX);
        if (!span)
            break;
        uintptr_t start = at = span->start, first_end = start + span->bytes;
        for (; span && at - start < MOST_BYTES_PER_CALL && span->audits_stuck >= least_audits &&
               take_if_dead(span, least_share);
             span = span_around(at))
            at += span->bytes;
        bool dropped = at > start && shed(start, at - start, SHED_PAGES);
        for_each_span (each, start, at)
            dropped ? (void)shelf_retire(each) : shelf_give_up(each);
        retired += dropped ? at - start : 0;
        at = max_size(at, first_end);
    }
    return retired;
}

void shelves_unmap_retired(void)
{
    size_t holes = 0;
    uintptr_t last_end = 0;
    for_each_span (span, 0, UINTPTR_MAX) {
        struct extent *extent = span->extent;
        if (load_acquire(&span->place) != SPAN_RETIRED || span->kept || !work_step())
            continue;
        lock_acquire(&shelves[span->bin].lock); /* which its owner has left by now */
        holes += extent->start != last_end;
        last_end = extent->start + extent->size;
        if (extent->disposal != DISPOSAL_UNMAPPED && holes < BUDGET_SHARE && retire_unmap(extent)) {
            lock_acquire(&span_zone.lock);
            extent_link(&span_zone.foreign, extent);
            lock_release(&span_zone.lock);
        }
        lock_release(&shelves[span->bin].lock);
    }
}

void shelves_for_each_lock(void (*action)(struct lock *))
{
    for (size_t bin = 0; bin < BIN_COUNT; bin++)
        action(&shelves[bin].lock);
}
