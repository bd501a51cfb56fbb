#include "heap/pool.h"

#include "base/options.h"
#include "base/stats.h"
#include "os/pages.h"

/* A span with less than this share free waits at the back, as it gives little per visit. */
enum { SCANT_SHARE = 8 };

struct shelf {
    struct lock lock;
    struct span *first, *last;
};

static struct shelf shelves[BIN_COUNT];

void pools_init(void)
{
    for (size_t bin = 0; bin < BIN_COUNT; bin++)
        shelves[bin].lock.rank = LOCK_CLASS;
}

static void unlist(struct shelf *shelf, struct span *span)
{
    *(span->previous ? &span->previous->next : &shelf->first) = span->next;
    *(span->next ? &span->next->previous : &shelf->last) = span->previous;
    span->place = SPAN_FULL;
}

static void list_if_useful(struct shelf *shelf, struct span *span, unsigned free_slots)
{
    span->place = free_slots ? SPAN_LISTED : SPAN_FULL;
    if (!free_slots)
        return;
    bool scant = free_slots * SCANT_SHARE < span->slots;
    span->previous = scant ? shelf->last : NULL;
    span->next = scant ? NULL : shelf->first;
    *(span->previous ? &span->previous->next : &shelf->first) = span;
    *(span->next ? &span->next->previous : &shelf->last) = span;
}

struct span *pool_exchange(unsigned bin, struct span *old)
{
    struct shelf *shelf = &shelves[bin];
    lock_acquire(&shelf->lock);
    /* Count under the lock: an audit that released slots earlier left the span to its owner. */
    if (old)
        list_if_useful(shelf, old, span_count(old, SLOT_FREE));
    struct span *span = shelf->first;
    if (span) {
        unlist(shelf, span);
        span->place = SPAN_OWNED;
    }
    lock_release(&shelf->lock);
    return span;
}

void pool_give_up(struct span *span)
{
    struct shelf *shelf = &shelves[span->bin];
    lock_acquire(&shelf->lock);
    list_if_useful(shelf, span, span_count(span, SLOT_FREE));
    lock_release(&shelf->lock);
}

void pool_reconsider(struct span *span)
{
    struct shelf *shelf = &shelves[span->bin];
    bool swept = false;
    lock_acquire(&shelf->lock);
    if (span->place == SPAN_LISTED)
        unlist(shelf, span);
    if (span->place != SPAN_OWNED) {
        unsigned free_slots = span_count(span, SLOT_FREE);
        swept = free_slots == span_usable_slots(span) && option(sweep);
        if (!swept)
            list_if_useful(shelf, span, free_slots);
    }
    lock_release(&shelf->lock);
    if (swept)
        span_destroy(span);
}

size_t pool_purge_slots(struct span *span, size_t from, size_t to)
{
    size_t purged = 0;
    for (size_t first = from, beyond; first < to; first = beyond + 1) {
        beyond = first;
        while (beyond < to && load_relaxed(&span->states[beyond]) == SLOT_FREE)
            beyond++;
        uintptr_t start = align_up(span_slot_start(span, first), page_bytes);
        uintptr_t end = span_slot_start(span, beyond) - classes.gap_bytes; /* the next slot's too */
        size_t size = excess(align_down(end, page_bytes), start);
        if (size && pages_discard(start, size)) {
            purged += size;
            span->bare = true;
        }
    }
    return purged;
}

size_t pools_purge(void)
{
    size_t purged = 0;
    for (uintptr_t at = 0; option(purge);) {
        struct span *span = span_first_in(at, UINTPTR_MAX);
        if (!span)
            break;
        at = span->start + span->bytes;
        unsigned free_slots = span_count(span, SLOT_FREE);
        if (free_slots == span_usable_slots(span) && option(sweep)) {
            pool_reconsider(span); /* emptied while a thread owned it */
        } else if (2 * free_slots >= span_usable_slots(span)) {
            lock_acquire(&shelves[span->bin].lock);
            purged += span->place == SPAN_LISTED ? pool_purge_slots(span, 0, span->slots) : 0;
            lock_release(&shelves[span->bin].lock);
        }
    }
    stat_add(bytes_purged, purged);
    return purged;
}

void pools_for_each_lock(void (*action)(struct lock *))
{
    for (size_t bin = 0; bin < BIN_COUNT; bin++)
        action(&shelves[bin].lock);
}
