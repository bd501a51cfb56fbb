#include "heap/nursery.h"

#include "base/options.h"
#include "heap/backing.h"
#include "heap/pool.h"
#include "heap/retire.h"
#include "os/pages.h"

/* A move costs about as much as scanning 128 KiB, so chunks are long, and shorter runs stay. */
#define LEAST_CHUNK_BYTES (512 * KIB)
#define MOST_CHUNK_BYTES (1 * MIB)
#define LEAST_RUN_BYTES (128 * KIB)
#define LEAST_ROOM_BYTES (64 * KIB) /* which any slot fits */
enum { HEAP_PER_CHUNK = 128, MOST_SPAN_DOUBLINGS = 3 };

/* A thread opens its nursery after this much, and waits longer if its pages could not be retired.
 */
#define OPENING_BYTES (2 * MIB)
#define SETBACK_BYTES (256 * MIB)

/* Nurseries stand in for quarantine, so together they keep to the share that `ratio` allows it. */
#define LEAST_HEAP_BYTES (32 * MIB)
static _Atomic size_t all_chunk_bytes;

enum { FIRST_REST = 8, LONGEST_REST = 2048 };

static bool resize(struct nursery *nursery, size_t chunk_bytes)
{
    size_t allowed = max_size(usage_heap_bytes(), LEAST_HEAP_BYTES) / option(ratio);
    size_t more = chunk_bytes - nursery->chunk_bytes;
    if (2 * (add_relaxed(&all_chunk_bytes, more) + more) > allowed && chunk_bytes) {
        add_relaxed(&all_chunk_bytes, -more);
        return false;
    }
    nursery->chunk_bytes = chunk_bytes;
    return true;
}

void nursery_observe(struct nursery *nursery, const struct span *span)
{
    struct habit *habit = &nursery->habits[span->bin];
    habit->brief = 2 * span_count(span, SLOT_QUARANTINED) + 1 >= span->slots;
    if (span->in_nursery && nursery->room && span->start < nursery->room->start &&
        nursery->room->start - span->start < nursery->chunk_bytes / 2)
        habit->generosity += habit->generosity < MOST_SPAN_DOUBLINGS;
}

static void close_earlier(struct nursery *nursery, span_closer *close)
{
    for (struct span *span = nursery->earlier; span && !nursery->earlier_are_closed;
         span = span->next) {
        struct habit *habit = &nursery->habits[span->bin];
        if (!close(span))
            continue;
        if (habit->generosity)
            habit->generosity--;
        else /* a bin that is hardly used would waste a span in every chunk */
            habit->brief = 4 * span_count(span, SLOT_QUARANTINED) >= span->slots;
    }
    nursery->earlier_are_closed = true;
}

static void give_up(struct span *list)
{
    for (struct span *next; list; list = next) {
        next = list->next;
        if (list->in_nursery) {
            list->in_nursery = false;
            pool_give_up(list);
        }
    }
}

static void learn(struct habit *habit, bool died)
{
    if (died)
        habit->last_rest -= (uint16_t)((habit->last_rest + 7) / 8);
    else if (!habit->rest)
        habit->rest = habit->last_rest =
            (uint16_t)clamp_size(4 * (size_t)habit->last_rest, FIRST_REST, LONGEST_REST);
}

/* `run` lists dead neighbours, the lowest first. Returns the freed bytes that have been retired. */
static size_t retire_run(struct nursery *nursery, struct span *run, size_t bytes)
{
    struct extent *home = bytes >= LEAST_RUN_BYTES && backing_can_move()
                              ? retire_move(&span_zone, run->start, bytes, NULL)
                              : NULL;
    if (home && !nursery->room && bytes > nursery->chunk_bytes / 2) {
        nursery->room = home;
        nursery->room_has_moved = true;
    } else if (home) {
        retire_wipe(home->start, home->size);
        zone_give_back(&span_zone, home, EXTENT_IDLE);
    }
    if (bytes < LEAST_RUN_BYTES || !retire_drop(run->start, bytes, home)) {
        nursery->credit = bytes < LEAST_RUN_BYTES ? nursery->credit : -(ptrdiff_t)SETBACK_BYTES;
        give_up(run);
        return 0;
    }
    size_t freed = 0;
    for (struct span *next; run; run = next) {
        next = run->next;
        freed += pool_retire(run);
    }
    return freed;
}

/* Retires what has died of the earlier chunk. Returns whether that was much, yet mostly unused. */
static bool judge_earlier(struct nursery *nursery)
{
    struct span *run = NULL;
    size_t run_bytes = 0, dead_bytes = 0, freed_bytes = 0;
    for (struct span *span = nursery->earlier, *next; span; span = next) {
        next = span->next;
        bool dead = span_is_dead(span);
        learn(&nursery->habits[span->bin], dead);
        span->next = dead ? run : NULL;
        if (dead) {
            run = span;
            run_bytes += span->bytes;
        } else {
            give_up(span);
        }
        if (run && (!dead || !next)) {
            freed_bytes += retire_run(nursery, run, run_bytes);
            dead_bytes += run_bytes;
            run = NULL;
            run_bytes = 0;
        }
    }
    return freed_bytes && freed_bytes < dead_bytes / 3 * 2;
}

/* Begins a new chunk. Where pages cannot move, dropping a huge one and taking another is nearly as
 * cheap. Small ones would cost more in faults than they save in audits. */
static bool turn(struct nursery *nursery, span_closer *close)
{
    close_earlier(nursery, close);
    bool crowded = judge_earlier(nursery), moving = backing_can_move();
    nursery->earlier = nursery->present;
    nursery->present = NULL;
    nursery->earlier_are_closed = false;

    bool longer = crowded || usage_heap_bytes() >= HEAP_PER_CHUNK * MOST_CHUNK_BYTES ||
                  nursery->chunk_bytes == MOST_CHUNK_BYTES;
    bool sized =
        moving ? (longer && resize(nursery, MOST_CHUNK_BYTES)) || resize(nursery, LEAST_CHUNK_BYTES)
               : resize(nursery, HUGE_PAGE_BYTES);
    if (sized && nursery->credit > 0 && !nursery->room) {
        nursery->room_has_moved = false;
        nursery->room = moving ? backing_for_span(nursery->chunk_bytes, true) : backing_huge_page();
        if (!nursery->room)
            nursery->credit = -(ptrdiff_t)SETBACK_BYTES;
    }
    if (sized && nursery->credit > 0)
        return true;
    close_earlier(nursery, close);
    nursery_close(nursery);
    return false;
}

struct span *nursery_cut(struct nursery *nursery, unsigned bin, span_closer *close)
{
    struct habit *habit = &nursery->habits[bin];
    if (!habit->brief || !classes.fast_limit || span_zone.scattered || !retire_is_allowed())
        return NULL;
    if (habit->rest) {
        habit->rest--;
        return NULL;
    }
    size_t bytes = span_length(bin, habit->generosity, true);
    if (!nursery->chunk_bytes && (nursery->credit += (ptrdiff_t)bytes) < (ptrdiff_t)OPENING_BYTES)
        return NULL;
    if (!nursery->room && !turn(nursery, close))
        return NULL;

    struct extent *extent = nursery->room, *rest = NULL;
    if (extent->size >= bytes + LEAST_ROOM_BYTES) {
        lock_acquire(&span_zone.lock);
        rest = zone_split(&span_zone, extent, bytes);
        lock_release(&span_zone.lock);
        if (!rest)
            return NULL;
    }
    nursery->room = rest;

    /* A stale write may have followed the wipe. This also brings the pages into the cache. */
    if (nursery->room_has_moved)
        retire_wipe(extent->start, extent->size);
    struct span *span = span_create_in(extent, bin);
    if (!span) { /* which leaves a gap in the chunk */
        zone_give_back(&span_zone, extent, EXTENT_IDLE);
        nursery->credit = 0;
        for (struct span *each = nursery->present; each; each = each->next)
            close(each);
        close_earlier(nursery, close);
        nursery_close(nursery);
        return NULL;
    }
    span->in_nursery = true;
    span->next = nursery->present;
    nursery->present = span;
    if (!rest || rest->size <= nursery->chunk_bytes / 2)
        close_earlier(nursery, close);
    return span;
}

void nursery_close(struct nursery *nursery)
{
    give_up(nursery->present);
    give_up(nursery->earlier);
    if (nursery->room && nursery->room_has_moved)
        retire_wipe(nursery->room->start, nursery->room->size);
    if (nursery->room)
        zone_give_back(&span_zone, nursery->room, EXTENT_IDLE);
    nursery_abandon(nursery);
}

void nursery_abandon(struct nursery *nursery)
{
    nursery->room = NULL;
    nursery->present = nursery->earlier = NULL;
    nursery->credit = nursery->credit < 0 ? nursery->credit : 0;
    resize(nursery, 0);
}
