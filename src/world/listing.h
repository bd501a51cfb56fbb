/* The program's memory, as /proc lists it. Locks: LOCK_AUDIT. */
#ifndef MARKUS_WORLD_LISTING_H
#define MARKUS_WORLD_LISTING_H

#include "os/ranges.h"

struct memory {
    /* Private and readable. Of this, only the pages that the process has written matter. */
    range_set visible;

    /* The anonymous mappings among `visible`, one by one. Not a set: neighbours may touch. */
    range_set anonymous;

    range_set writable, shared;

    /* From the caller: where nearly every page exists, and the scan knows what to pass over. */
    range_set dense;

    int pagemap; /* or negative */
    bool listed, pagemap_refused;
    size_t mappings;
};

/* The program must not be able to see descriptors being taken from here until listing_close. */
void listing_open(struct memory *memory);
void listing_close(struct memory *memory);

/* Fills in the sets, and `listed` if /proc gave them all. */
void listing_read(struct memory *memory);

/* In a child: the mappings whose contents are its parent's. */
void listing_read_copied(range_set *copied);

void listing_release(struct memory *memory);

/* The program has kept pages from its children, so we must not change that mark. Locks: none. */
void listing_note_dontfork(void);

#endif
