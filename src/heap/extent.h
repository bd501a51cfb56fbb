/* A zone hands out runs of pages, called extents, from one region. There are two: one for spans and
 * one for large blocks. Extents tile the zone up to its top, and free neighbours of the same kind
 * are merged. This keeps the books, and zone.h deals with the kernel.
 * Locks: the zone's, unless a function says otherwise. */
#ifndef MARKUS_HEAP_EXTENT_H
#define MARKUS_HEAP_EXTENT_H

#include "base/lock.h"
#include "os/layout.h"

enum extent_kind {
    EXTENT_IDLE,  /* free, wiped, and probably resident */
    EXTENT_CLEAN, /* free, mapped, and untouched since the kernel emptied it */
    EXTENT_HOLE,  /* free and not mapped */
    EXTENT_STALE, /* free, and empty but for any stale writes; until zone_vacate */
    FREE_KINDS,
    EXTENT_TAKEN = FREE_KINDS, /* a span, or in some thread's hands */
    EXTENT_LIVE,               /* a large block */
    EXTENT_QUARANTINED,        /* a large block that has been freed */
    EXTENT_FOREIGN,            /* a hole that somebody else has mapped into */
    EXTENT_SPARE,              /* an unused descriptor */
};

struct extent {
    uintptr_t start;
    size_t size;
    struct extent *next, **link_to_me;
    struct keeper *keeper;   /* NULL if anyone may have these addresses */
    _Atomic uint8_t kind;    /* its owner may change it without the lock, unless it is free */
    uint8_t disposal, guard; /* the last is an enum guard, once the pages have gone */
    uint32_t epoch;          /* this and the rest describe a large block */
    uint16_t piece_pages;    /* if it stands for several freed blocks, the length of each */
    uint16_t asked_pages;    /* if not 0, the program knows of no more than these */
    bool pointer_free, resident, guarded;
    uint8_t audits;    /* that have had it as a candidate, up to a few */
    uint8_t guards[2]; /* an enum guard for the first page, and one for the last */
};

/* One to whom addresses belong for ever. Its free extents are in its own lists, not in the buckets,
 * but lose their pages like any others. Starts as zeros. */
struct keeper {
    struct extent *free[FREE_KINDS];
    struct keeper *next[FREE_KINDS]; /* in the zone's rings, or NULL */
    size_t bytes, free_bytes[FREE_KINDS];
    uintptr_t turn; /* where its rotation goes on, in a zone that rotates */
};

enum { ZONE_BUCKETS = 128, ZONE_TABLES = 3 };

struct zone {
    struct lock lock;
    uintptr_t start;
    size_t capacity;
    unsigned grain_shift; /* extents are multiples of this power of two */
    _Atomic size_t top;   /* every table covers this much; may be read without the lock */

    /* Each table has a byte for every 2^shift bytes. The first holds the boundary tags. */
    struct {
        enum region_id region;
        unsigned shift;
    } tables[ZONE_TABLES];
    void (*on_growth)(size_t old_top, size_t new_top);
    bool rotating; /* maps the holes in turn, so that addresses come back as late as they can */
    size_t turn;   /* the offset at which that goes on */
    size_t tidied_at;
    bool scattered; /* takes from either end of a free extent, at random */

    _Atomic size_t idle_bytes; /* may be read without the lock */
    size_t idle_low_bytes;     /* the least that idle_bytes has been since zone_long_idle_bytes */
    struct extent *spare, *foreign;
    size_t spare_count;
    unsigned __int128 occupied[FREE_KINDS];
    struct extent *buckets[FREE_KINDS][ZONE_BUCKETS];
    struct keeper *keepers[FREE_KINDS]; /* the last of a ring of those that may have such extents */
};

/* Locks: none. Fill in the other tables and on_growth afterwards. */
void zone_init(struct zone *zone, enum region_id region, enum region_id tags, size_t grain);

/* Takes the lock, with descriptors in stock for so many splits unless memory has run out. */
enum { ZONE_SPLITS = 80 };
void zone_lock(struct zone *zone);

static inline void extent_become(struct extent *extent, enum extent_kind kind)
{
    store_release(&extent->kind, (uint8_t)kind);
}

static inline size_t zone_grain(const struct zone *zone)
{
    return (size_t)1 << zone->grain_shift;
}

/* Takes a free extent of one kind. NULL if none is large enough. */
struct extent *zone_take(struct zone *zone, enum extent_kind kind, size_t size, size_t alignment);

/* Cuts an extent that is in no list down to `size`. Returns the rest, as a copy in all but place,
 * or NULL if there is no rest or no memory to describe it. */
struct extent *zone_split(struct zone *zone, struct extent *extent, size_t size);

/* Cuts a taken extent down to `size` if it can, and frees the rest. */
void zone_trim(struct zone *zone, struct extent *extent, size_t size, enum extent_kind rest);

/* Joins two neighbours that are in no list. */
void zone_absorb(struct zone *zone, struct extent *extent, struct extent *neighbour);

void zone_put(struct zone *zone, struct extent *extent, enum extent_kind kind);
void zone_give_back(struct zone *zone, struct extent *extent, enum extent_kind kind); /* unlocked */

/* The extent that starts at an address, ends where another starts, or contains an address. NULL if
 * there is none. The first needs no lock for an extent that nobody is changing. */
struct extent *zone_extent_at(const struct zone *zone, uintptr_t address);
struct extent *zone_extent_before(const struct zone *zone, const struct extent *extent);
struct extent *zone_extent_around(const struct zone *zone, uintptr_t address);

/* A few steps lead from any address in an extent that has signposts to that extent, and from other
 * addresses perhaps to NULL. Locks: none, for an extent that nobody is changing. */
void zone_put_up_signposts(struct zone *zone, struct extent *extent);
struct extent *zone_follow_signposts(const struct zone *zone, uintptr_t address);

void extent_link(struct extent **list, struct extent *extent);
void extent_unlink(struct extent *extent);

/* The steps of those, for zone.c alone. */
struct extent **zone_tag_of(const struct zone *zone, uintptr_t address);
void zone_place(struct zone *zone, struct extent *extent, uintptr_t start, size_t size);
bool zone_below_top(const struct zone *zone, uintptr_t address);
bool zone_can_carve(const struct zone *zone);
struct extent *zone_new_descriptor(struct zone *zone);
struct extent *zone_find_kept(struct zone *zone, enum extent_kind kind);
void zone_leave_bucket(struct zone *zone, struct extent *extent);
struct extent *zone_neighbour_of_kind(const struct zone *zone, const struct extent *extent,
                                      enum extent_kind kind);
size_t zone_with_alignment_slack(const struct zone *zone, size_t size, size_t alignment);
void zone_note_idle_level(struct zone *zone);
struct extent *zone_carve(struct zone *zone, struct extent *extent, size_t skipped, size_t size,
                          enum extent_kind kind);
struct extent *zone_take_from(struct zone *zone, struct extent *extent, size_t size,
                              size_t alignment);

#endif
