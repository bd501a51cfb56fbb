/* The way out of quarantine, for the candidates that have not been struck off.
 * Locks: LOCK_AUDIT. The program may be running. */
#ifndef MARKUS_HEAP_RELEASE_H
#define MARKUS_HEAP_RELEASE_H

#include "base/base.h"

struct tally {
    size_t unreached_bytes, unreached_unmapped_bytes; /* the second is part of the first */
    size_t held_bytes, held_unmapped_bytes;
};

/* Wipes the map, and releases the unreached blocks if asked to. */
struct tally release_candidates(bool release);

/* If set at start-up, this is shown wiped memory before it is released or held. */
INTERNAL void (*release_inspector)(uintptr_t start, size_t size);

/* Shows it the whole quarantine. */
void release_inspect_all(void);

#endif
