/* With --protect=tags, the span zone is shared memory that is mapped once for each tag: see
 * tag_format.h. The heap and audits use alias 0 alone. pages.h sends calls for its pages here.
 *
 * Only what the zone has grown to is mapped, with a shadow to match, and nothing is ever unmapped.
 */
#ifndef MARKUS_OS_ALIASES_H
#define MARKUS_OS_ALIASES_H

#include "base/base.h"
#include "format/tag_format.h"

#define ALIAS_BYTES ((size_t)1 << ALIAS_SHIFT)
#define TAG_BITS ((TAG_COUNT - 1) * ALIAS_BYTES)

/* The kernel maps this much around a page that is read, so it is the least worth a tag. */
enum { TILE_SHIFT = 16 };

/* What the runtime remembers of each such part of the zone. All zeros at first. */
struct tile {
    _Atomic uint8_t live;     /* the shadow byte for its new blocks, or 0 if none is drawn yet */
    _Atomic uint8_t draws;    /* a count that wraps */
    _Atomic uint16_t shunned; /* a bit for each tag that a discarded shadow held */
};

struct aliases {
    uintptr_t start;
    size_t bytes; /* of them all; 0 without tags */
    uint8_t *shadow;
    struct tile *tiles;
    _Atomic size_t mapped;                           /* in each; grows under the zone's lock */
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

/* Makes the zone usable up to `end`. Returns 0 or -errno. Locks: the zone's. */
long aliases_reach(uintptr_t end);

bool aliases_discard(uintptr_t start, size_t size);

/* Turns an aligned range into one huge page, in every alias. With `only_if_full`, it is left alone
 * if that would take much more memory. */
void aliases_make_huge(uintptr_t start, bool only_if_full);

/* Maps `size` bytes of fresh shared memory, fit for aliases_replace. Returns where, or -errno. */
long aliases_map_spare(size_t size);

/* Puts such memory in the place of the whole zone, and unmaps it where it was. 0 or -errno. */
long aliases_replace(uintptr_t spare, size_t size);

/* Whether a new process gets the zone's mappings, and so shares its pages. */
void aliases_set_inherited(bool inherited);

#endif
