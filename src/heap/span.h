/* A span is a run of pages cut into slots of one size. All that is known about a slot is kept
 * here, out of band, where a stale write cannot reach it.
 *
 * Only the holder of LOCK_AUDIT destroys a span, so an audit may walk them without other locks. */
#ifndef MARKUS_HEAP_SPAN_H
#define MARKUS_HEAP_SPAN_H

#include "base/arch.h"
#include "heap/block.h"
#include "heap/size_class.h"
#include "heap/usage.h"
#include "os/aliases.h"

enum { GROUP_SLOTS = 64 };

/* One bit for each slot of a group. */
struct group {
    _Atomic uint64_t candidates; /* in the running audit, and not yet found pointed to */
    _Atomic uint64_t unread;     /* of those, what has to be read if it is found so */
    _Atomic uint64_t taken[2];   /* for allocation, in the last even and the last odd epoch */
};

enum { BIN_COUNT = POOL_COUNT * CLASS_COUNT };

/* A retired span has no live slot and no pages. It keeps its addresses and its states until audits
 * have released every slot. */
enum span_place { SPAN_OWNED, SPAN_LISTED, SPAN_FULL, SPAN_RETIRED };

struct span {
    uintptr_t start;
    struct extent *extent;
    struct span *next, *previous; /* these and `place` are guarded by LOCK_CLASS */
    uint32_t bytes, slot_bytes;
    uint32_t retired_bytes; /* its part of usage.unmapped */
    _Atomic uint32_t taken_epoch[2];
    uint16_t first_slot, slots; /* those before the one, and from the other on, are absent */
    uint16_t groups, bin;
    _Atomic uint8_t place;
    _Atomic uint8_t listed_for; /* calls of shelves_purge */
    _Atomic bool struck;        /* it is listed as having slots that are newly found pointed to */
    uint8_t audits_stuck; /* in a row, that have released none of its freed slots; LOCK_AUDIT's */
    bool kept;     /* its addresses are its owner's for ever, and go back to it after retirement */
    uint8_t guard; /* an enum guard, for the grain that follows the span in its extent */
    bool bare;     /* pages have been dropped since it was fenced; guarded as `place` is */
    OWN_LINE slot_byte states[]; /* whole groups, and then a struct group for each */
};

/* What free needs to know about each unit of the zone, in one small entry. */
struct unit {
    slot_byte *_Atomic states; /* span_no_states where there is no span */
    uint32_t reciprocal;       /* 2^32 / slot_bytes, rounded up */
    uint16_t slot_bytes;
    uint8_t units_before; /* in the same span */
    uint8_t pool;
};

/* All that free's fast path reads besides the entry. */
struct unit_table {
    uintptr_t zone_start;
    _Atomic size_t fast_bytes; /* the part of the zone in which the fast path applies */
    struct unit *units;
} OWN_LINE;

INTERNAL struct unit_table unit_table;
INTERNAL slot_byte span_no_states[1];

/* What keeps the slots of a span apart, and stays in its pages from block to block. */
struct fences {
    unsigned slots_before, slots_after; /* the least that are absent at each end */
    unsigned (*usable_slots)(unsigned most);
    void (*put_up)(const struct span *span);    /* may be repeated */
    void (*take_down)(const struct span *span); /* before its pages go back to the zone */
    void (*inspect)(void);                      /* as an audit ends; may be NULL */
};

/* NULL unless the runtime has set it, before the heap starts. */
INTERNAL const struct fences *fences;

void spans_init(bool fast_free);

/* For the owner, before it hands out slots. */
static inline void span_mend_fences(struct span *span)
{
    if (unlikely(span->bare) && fences) {
        fences->put_up(span);
        span->bare = false;
    }
}

static inline unsigned span_usable_slots(const struct span *span)
{
    return span->slots - span->first_slot;
}

enum { MOST_GENEROSITY = 4 };

/* Larger steps of `generosity` give longer spans. NULL when out of memory. Locks: none held. */
struct span *span_create(unsigned bin, unsigned generosity);

/* The same, for wiped pages that the caller has. */
struct span *span_create_in(struct extent *extent, unsigned bin);

size_t span_descriptor_bytes(const struct span *span);

/* For a chain of spans that are on no shelf and have no owner. Locks: as for shelves_reconsider. */
void spans_destroy(struct span *first);

/* Records that these slots are being handed out now. Only the owner calls it. */
void span_note_taken(struct span *span, unsigned group, uint64_t slots);

/* The slots of a group that were taken in `first_epoch` or later. */
uint64_t span_taken_since(struct span *span, unsigned group, uint32_t first_epoch);

unsigned span_count(const struct span *span, enum slot_state state);

/* Whether no slot is live, and every wipe is over. */
static inline bool span_is_dead(const struct span *span)
{
    bool dead = !span_count(span, SLOT_LIVE);
    atomic_thread_fence(memory_order_acquire);
    return dead;
}

/* Whether it waits for an audit to sweep it, though it may have nothing to release. */
static inline bool span_is_left_over(const struct span *span)
{
    uint8_t place = load_relaxed(&span->place);
    return place == SPAN_RETIRED ||
           (place == SPAN_LISTED && span_count(span, SLOT_FREE) == span_usable_slots(span));
}

static inline uint64_t span_slots_in(const struct span *span, unsigned group, enum slot_state state)
{
    return arch_bytes_equal((const void *)&span->states[group * GROUP_SLOTS],
                            state == SLOT_FREE ? UINT8_MAX : SLOT_WATCHED - 1, state);
}

static inline struct group *span_groups(struct span *span)
{
    return (struct group *)(void *)&span->states[span->groups * GROUP_SLOTS];
}

static inline uint32_t span_last_taken(const struct span *span)
{
    return (uint32_t)max_size(load_relaxed(&span->taken_epoch[0]),
                              load_relaxed(&span->taken_epoch[1]));
}

static inline enum pool_id span_pool(const struct span *span)
{
    return span->bin / CLASS_COUNT;
}

static inline uintptr_t span_slot_start(const struct span *span, size_t slot)
{
    return span->start + slot * span->slot_bytes;
}

static inline unsigned span_slot_of(const struct span *span, uintptr_t address)
{
    return (uint32_t)(address - span->start) / span->slot_bytes;
}

/* The span around any address, or NULL. */
static inline struct span *span_around(uintptr_t address)
{
    size_t offset = address - span_zone.start;
    if (offset >= load_acquire(&span_zone.top))
        return NULL;
    slot_byte *states = load_acquire(&unit_table.units[offset >> UNIT_SHIFT].states);
    return states == span_no_states ? NULL
                                    : (struct span *)((uintptr_t)states - sizeof(struct span));
}

/* The first span that overlaps the range, or NULL. */
struct span *span_first_in(uintptr_t start, uintptr_t end);

#define for_each_span(each, from, to)                       \
    for (struct span *each = span_first_in(from, to); each; \
         each = span_first_in(each->start + each->bytes, to))

struct run {
    size_t first, count;
};

/* Takes the lowest run of ones out of `bits`. Returns false if there is none. */
static inline bool take_run(uint64_t *bits, struct run *run)
{
    if (!*bits)
        return false;
    uint64_t carried = *bits + (*bits & -*bits);
    run->first = lowest_bit(*bits);
    run->count = (carried ? lowest_bit(carried) : 64) - run->first;
    *bits &= carried;
    return true;
}

static inline uint64_t slots_from_first_to_last(uint64_t slots)
{
    return (UINT64_MAX << lowest_bit(slots)) & (UINT64_MAX >> (63 - floor_log2(slots)));
}

#define for_each_bit(bit, word)                                                                 \
    for (uint64_t bit##_rest = (word), bit; bit##_rest && (bit = lowest_bit(bit##_rest), true); \
         bit##_rest &= bit##_rest - 1)

/* Asks for the first `most_bytes` of some slots in a group, which come in no order that the
 * processor can foresee. Always inlined, or gcc drops the call as having no effect. */
ALWAYS_INLINE void slots_prefetch(uintptr_t group_start, size_t slot_bytes, uint64_t slots,
                                  size_t most_bytes)
{
    size_t last = min_size(slot_bytes, most_bytes) - 1;
    group_start = in_current_alias(group_start);
    for_each_bit (slot, slots) {
        const char *start = (const char *)(group_start + slot * slot_bytes);
        for (size_t at = 0; at < last; at += CACHE_LINE)
            __builtin_prefetch(start + at, 1);
        __builtin_prefetch(start + last, 1);
    }
}

#endif
