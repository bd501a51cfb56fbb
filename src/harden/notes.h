/* Where the program's block lies within the heap's. Like all state this is kept out of band, in
 * regions that mirror the heap's arena: a slot's state byte, or a large block's descriptor, leads
 * to its note by arithmetic alone. A note stays valid until the place is allocated again. */
#ifndef MARKUS_HARDEN_NOTES_H
#define MARKUS_HARDEN_NOTES_H

#include "heap/heap.h"

/* A slot's note: the granules before the block, and the bytes after it. */
typedef uint16_t slot_note;
enum { NOTE_TAIL_BITS = 12, MOST_TAIL_BYTES = (1 << NOTE_TAIL_BITS) - 1 };
enum { MOST_LEAD_GRANULES = UINT16_MAX >> NOTE_TAIL_BITS };

struct large_note {
    size_t lead_bytes, size;
};
_Static_assert(sizeof(struct large_note) <= sizeof(struct extent) * sizeof(slot_note),
               "a large block's note must fit in the mirror image of its descriptor");

/* See sites.h. */
struct site_note {
    uint32_t allocated, freed;
};

/* A block as the program sees it. */
struct placed {
    uintptr_t start;
    size_t size;
    struct block around; /* its start is 0 if there is no block */
};

/* Makes the notes grow with the arena. */
void notes_init(void);

/* The block in whose slot or pages an address lies. In the plain heap, the two are the same. */
struct placed placed_around(uintptr_t address);

ALWAYS_INLINE void *note_in(enum region_id region, const void *described, size_t scale)
{
    size_t in_arena = (uintptr_t)described - regions[REGION_HEAP_ARENA].start;
    return (void *)(regions[region].start + in_arena * scale);
}

ALWAYS_INLINE slot_note *note_of_slot(const void *state)
{
    return note_in(REGION_NOTES, state, sizeof(slot_note));
}

static inline struct large_note *note_of_large(const void *record)
{
    return note_in(REGION_NOTES, record, sizeof(slot_note));
}

static inline struct site_note *note_of_sites(const struct placed *block)
{
    return note_in(REGION_SITES, block->around.record, sizeof(struct site_note));
}

ALWAYS_INLINE slot_note note_make(size_t lead_bytes, size_t tail_bytes)
{
    return (slot_note)(lead_bytes >> GRANULE_SHIFT << NOTE_TAIL_BITS | tail_bytes);
}

ALWAYS_INLINE size_t note_lead_bytes(slot_note note)
{
    return (size_t)note >> NOTE_TAIL_BITS << GRANULE_SHIFT;
}

ALWAYS_INLINE size_t note_tail_bytes(slot_note note)
{
    return note & MOST_TAIL_BYTES;
}

#endif
