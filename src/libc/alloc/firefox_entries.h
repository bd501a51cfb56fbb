/* The entry points of Firefox's allocator, each with our function for it. */
#ifndef MARKUS_LIBC_ALLOC_FIREFOX_ENTRIES_H
#define MARKUS_LIBC_ALLOC_FIREFOX_ENTRIES_H

#include "os/modules.h"

/* How to ask an entry point for a block. */
enum firefox_call {
    NO_BLOCK,
    WITH_SIZES,      /* each argument is a size, a count or an alignment */
    AFTER_NULL,      /* the first is an old block or an arena */
    AFTER_TWO_NULLS, /* an arena and an old block */
    AFTER_TEXT,
    AFTER_PLACE, /* where to store the block */
};

struct firefox_entry {
    const char *name;
    void *ours; /* NULL if it can stay as it is */
    enum firefox_call call;
};

/* Every build must have the first few. */
enum { FIREFOX_ENTRY_COUNT = 47, FIREFOX_VITAL_ENTRIES = 4 };
INTERNAL const struct firefox_entry firefox_entries[FIREFOX_ENTRY_COUNT];

/* Call before any of our functions can be. False if the module lacks what they need. */
bool firefox_entries_init(const struct link_map *firefox);

/* Whether a name is of a kind that the table would have, and is missing from it. */
bool firefox_entry_is_unknown(const char *name);

#endif
