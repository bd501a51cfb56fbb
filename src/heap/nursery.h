/* A dead page needs an address, not memory. A thread whose blocks die young cuts their spans from
 * one stretch of pages, a *chunk*, so that they die side by side. The pages then move to fresh
 * addresses, still warm, and are cut up again, while only the old addresses wait for an audit.
 * Locks: none held. The spans of a nursery are SPAN_OWNED until it has judged them. */
#ifndef MARKUS_HEAP_NURSERY_H
#define MARKUS_HEAP_NURSERY_H

#include "heap/span.h"

/* How the blocks of one bin have fared. */
struct habit {
    bool brief; /* most of its last span was freed by the time that it was used up */
    uint8_t generosity;
    uint16_t rest, last_rest; /* spans to go before the next trial, after a block has survived */
};

/* Starts as zeros. */
struct nursery {
    struct extent *room;            /* what is left of the present chunk */
    struct span *present, *earlier; /* cut from this chunk and the one before, the last first */
    size_t chunk_bytes;             /* 0 while it is closed */
    ptrdiff_t credit;               /* the bytes of spans that it could have served */
    bool room_has_moved, earlier_are_closed;
    struct habit habits[BIN_COUNT];
};

/* Has the owner stop allocating from a span. Returns whether it still was. */
typedef bool span_closer(struct span *span);

/* The owner has used a span up, whether or not it came from here. */
void nursery_observe(struct nursery *nursery, const struct span *span);

/* NULL if the bin is better served by an ordinary span. */
struct span *nursery_cut(struct nursery *nursery, unsigned bin, span_closer *close);

/* Gives up the room, and every span that still has `in_nursery` set. None of those may be in use.
 */
void nursery_close(struct nursery *nursery);

/* For a copy of a nursery that its owner may have been changing. Its pages are lost. */
void nursery_abandon(struct nursery *nursery);

#endif
