/* With --protect=tags, the span zone is shared memory that is mapped once for each tag: see
 * tag_format.h. The heap and audits know addresses in alias 0 alone. pages.h sends calls for its
 * pages here.
 *
 * Only what the zone has grown to is mapped, with a shadow to match, and nothing is ever unmapped.
 */
#ifndef MARKUS_OS_ALIASES_H
#define MARKUS_OS_ALIASES_H

#include "base/base.h"
#include "format/tag_format.h"

#define ALIAS_BYTES ((size_t)1 << ALIAS_SHIFT)
#define TAG_BITS ((TAG_COUNT - 1) * ALIAS_BYTES)

/* A page costs a fault, a TLB entry and its size in RSS for each alias that it is used in. So each
 * tile, which may be one huge page, has one current alias. Its new blocks get that tag, and we
 * touch it there. Threads may race to change it: any tag is as good as another for that. */
enum { TILE_SHIFT = 21 };
#define TILE_BYTES ((size_t)1 << TILE_SHIFT)

struct tile {
    _Atomic uint8_t tag;
    _Atomic bool huge, thinned; /* the second once pages have been discarded */

    /* These are the runtime's, and 0 at first. */
    _Atomic uint8_t live;     /* the shadow byte for new blocks, once it has had one */
    _Atomic uint8_t spare;    /* the tag for those that cannot have the tile's */
    _Atomic uint16_t shunned; /* a bit for each tag that a discarded shadow held */
    _Atomic uint16_t audits;  /* how many there had been at its last turn */
};

struct aliases {
    uintptr_t start;
    size_t bytes; /* of them all; 0 without tags */
    uint8_t *shadow;
    struct tile *tiles;
    _Atomic size_t mapped; /* in each; grows under the zone's lock */
    bool locking;          /* after MCL_FUTURE; set under the zone's lock */
    void (*on_discard)(size_t in_zone, size_t size); /* no block there is live */
};

INTERNAL struct aliases aliases;

/* Call after layout_init, and before the heap exists. Returns NULL, or why they cannot be had. */
const char *aliases_start(void);

ALWAYS_INLINE bool is_aliased(uintptr_t address)
{
    return address - aliases.start < aliases.bytes;
}

/* The same place in alias 0. Any other address is left as it is. */
ALWAYS_INLINE uintptr_t untagged(uintptr_t address)
{
    return is_aliased(address) ? address - ((address - aliases.start) & TAG_BITS) : address;
}

ALWAYS_INLINE struct tile *tile_around(uintptr_t address)
{
    return &aliases.tiles[(address - aliases.start) % ALIAS_BYTES >> TILE_SHIFT];
}

/* Where to touch an address of alias 0. Any other is left as it is. */
ALWAYS_INLINE uintptr_t in_current_alias(uintptr_t address)
{
    if (!aliases.bytes || address - aliases.start >= load_acquire(&aliases.mapped))
        return address;
    return address + load_relaxed(&tile_around(address)->tag) * ALIAS_BYTES;
}

/* Gives the tile around `address` another current alias. */
void aliases_turn(uintptr_t address, unsigned tag);

/* Maps `size` bytes of fresh shared memory, fit for aliases_replace. Returns where, or -errno. */
long aliases_map_spare(size_t size);

/* Tries to make a tile of such spare memory one huge page, which is quicker to fill and to drop. */
bool aliases_make_spare_huge(uintptr_t start);

/* Puts such memory in the place of the whole zone, and unmaps it where it was. 0 or -errno. */
long aliases_replace(uintptr_t spare, size_t size);

/* Whether a new process gets the zone's mappings, and so shares its pages. */
void aliases_set_inherited(bool inherited);

#endif
