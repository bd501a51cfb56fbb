/* Where a zone's extents get their addresses and pages, and how they give them back.
 * Locks: the zone's, from zone_lock, unless a function says otherwise. It is let go around system
 * calls, so whatever the caller has not taken may have changed when a function returns. */
#ifndef MARKUS_HEAP_ZONE_H
#define MARKUS_HEAP_ZONE_H

#include "heap/extent.h"

/* Held while a zone's mappings grow, so that a fork or a stop finds none half made. */
INTERNAL struct lock zones_mapping_lock;

/* zone_take, among a keeper's own. A hole is mapped. */
struct extent *zone_take_kept(struct zone *zone, struct keeper *keeper, enum extent_kind kind,
                              size_t size, size_t alignment);

/* Takes up to `most` bytes from the longest idle extent. NULL if it is shorter than `least`. */
struct extent *zone_take_longest_idle(struct zone *zone, size_t least, size_t most);

/* Takes addresses that are not mapped yet, and maps them. */
struct extent *zone_map(struct zone *zone, size_t size, size_t alignment);

/* Takes addresses that have no pages: clean ones if there are any, or they would pile up. */
struct extent *zone_take_bare(struct zone *zone, size_t size, size_t alignment);

/* Moves the pages of an extent to new addresses, and grows them to `size` there, without ever
 * mapping both. Its own are left unmapped. Locks: LOCK_AUDIT too. */
struct extent *zone_relocate(struct zone *zone, const struct extent *extent, size_t size);

/* Grows a taken extent by `size` into the free addresses that follow it, if there are enough. */
bool zone_extend(struct zone *zone, struct extent *extent, size_t size);

/* Gives up to `size` idle bytes back to the kernel, and returns how many. Locks: none held. */
size_t zone_purge(struct zone *zone, size_t size);

/* Makes what is stale clean, or a hole if it is long. Locks: none held. */
void zone_vacate(struct zone *zone);

/* Unmaps what is free, to make room under an address-space limit. Locks: none held. */
void zone_unmap_free(struct zone *zone);

/* Gives back the page tables and the tags of what has no pages. Locks: none held. */
void zone_shed_tables(struct zone *zone);

/* Scraps between holes are too small for the blocks that left those holes, and would pile up, each
 * a mapping. Once there are many new holes, this unmaps them. For the large zone only.
 * Locks: LOCK_AUDIT alone. */
void zone_widen_holes(struct zone *zone);

/* Idle bytes that nothing has needed since the last call. Locks: none held. */
size_t zone_long_idle_bytes(struct zone *zone);

#endif
