/* Where a block is allocated tells how long it will live. Each thread watches a few of the blocks
 * that it gets from the ordinary heap, and trusts a site whose blocks keep dying early.
 * Locks: none. All but lifetimes_note_death is for the owning thread alone. */
#ifndef MARKUS_HEAP_LIFETIMES_H
#define MARKUS_HEAP_LIFETIMES_H

#include "base/base.h"

/* An entry point's return address and stack pointer. The second sees through xmalloc and its kin.
 */
#define ORIGIN \
    (((uintptr_t)__builtin_return_address(0) << 8) + ((uintptr_t)__builtin_dwarf_cfa() << 32))

enum { SITE_BITS = 11, SITES = 1 << SITE_BITS, MOST_WATCHES = 128 };

/* An origin and a size class, hashed to a place in the tables and a tag that is never 0. */
struct birthplace {
    unsigned index;
    uint16_t tag;
};

ALWAYS_INLINE struct birthplace birthplace_of(uintptr_t origin, unsigned size_class)
{
    uint64_t hash = (origin + size_class) * GOLDEN_RATIO;
    return (struct birthplace){hash >> (64 - SITE_BITS), (uint16_t)(hash >> (48 - SITE_BITS)) | 1};
}

/* Starts as zeros. */
struct lifetimes {
    uint16_t trusted[SITES]; /* the site's tag, or 0 */
    struct reputation {
        int32_t score;
        uint16_t tag, bans;
    } reputations[SITES];
    struct watched_block {
        uintptr_t block;
        size_t due; /* on the thread's clock, which counts the bytes that it allocates */
        struct birthplace site;
    } watches[MOST_WATCHES]; /* a queue */
    unsigned first, count;
    uint64_t term;
};

ALWAYS_INLINE bool lifetimes_trust(const struct lifetimes *lifetimes, struct birthplace site)
{
    return lifetimes->trusted[site.index] == site.tag;
}

/* Returns whether the new block is being watched, in which case its death must be noted. */
bool lifetimes_watch(struct lifetimes *lifetimes, struct birthplace site, uintptr_t block,
                     size_t size, size_t clock);

/* Any thread may say so, of any block. */
void lifetimes_note_death(uintptr_t block);

/* Learns from the watched blocks whose time is up. */
void lifetimes_judge(struct lifetimes *lifetimes, size_t clock);

/* A block from a trusted site has lived long. */
void lifetimes_ban(struct lifetimes *lifetimes, unsigned index);

#endif
