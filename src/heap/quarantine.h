/* The way out of quarantine. An audit's candidates are chosen and painted into the shadow map,
 * struck off when a pointer to them is found, and released if they are still there at the end.
 * Locks: LOCK_AUDIT. The program may be running. */
#ifndef MARKUS_HEAP_QUARANTINE_H
#define MARKUS_HEAP_QUARANTINE_H

#include "heap/shadow.h"
#include "heap/span.h"
#include "os/ranges.h"

/* Each returns the bytes chosen. A block that there is no memory to list is simply not chosen. */
size_t quarantine_choose_all(void);

/* Only blocks allocated in `first_epoch` or later, and among the small ones only those
 * in `pages`. */
size_t quarantine_choose_young(uint32_t first_epoch, const range_set *pages);

/* For a census. They must be ended without being released. */
size_t quarantine_choose_live(void);

/* The map, with bounds that cover the heap as it is now. */
struct shadow quarantine_shadow(bool rough);

/* Strikes off the candidates that overlap these ranges, and returns their bytes. */
size_t quarantine_strike_within(const range_set *ranges);

/* A program that still points to a freed block may have stored a pointer in it, so a block that is
 * struck off must be scanned in its turn. This moves those that have not been into `blocks`. Those
 * without pages are emptied instead, in a call made while the program is `stopped`, which every
 * audit needs; with `keep_written`, what that leaves of them is scanned. No marker may be running.
 */
void quarantine_take_struck(range_set *blocks, bool stopped, page_sieve *keep_written);

/* Adds the large candidates that need no scan: no pointer to them has been found so far, or they
 * have no pages. */
void quarantine_add_unread_large(range_set *blocks);

struct tally {
    size_t unreached_bytes, unreached_unmapped_bytes; /* the second is part of the first */
    size_t held_bytes, held_unmapped_bytes;
};

/* Wipes the map, and releases the unreached blocks if asked to. */
struct tally quarantine_end(bool release);

/* Has the next full audit consider the dormant large blocks too. Locks: none. */
void quarantine_call_dormant(void);
void quarantine_add_dormant(range_set *set);

/* Gives back the addresses of dead spans and large blocks, though they are still in quarantine. */
void quarantine_unmap(void);

/* If set at start-up, this is shown wiped memory before it is released or held. */
INTERNAL void (*quarantine_inspector)(uintptr_t start, size_t size);

/* Shows it the whole quarantine. */
void quarantine_inspect_all(void);

#endif
