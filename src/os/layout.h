/* Where things are. Blocks and metadata live in one window at a random address, far from where
 * the kernel puts mappings. The window is not reserved: each region maps only what it uses, so
 * that RLIMIT_AS and mlockall see a process of the usual size. Unmapped space lies between any
 * two regions. */
#ifndef MARKUS_OS_LAYOUT_H
#define MARKUS_OS_LAYOUT_H

#include "base/base.h"

enum region_id {
    REGION_SPANS, /* small blocks */
    REGION_RING,  /* the berths of chunks; ends where the next begins */
    REGION_LARGE, /* blocks of whole pages */
    REGION_UNITS, /* this and all that follow are metadata, unread as far as it is `mapped` */
    REGION_HEAP_ARENA,
    REGION_SPAN_TAGS,
    REGION_LARGE_TAGS,
    REGION_SPAN_SHADOW,
    REGION_RING_SHADOW, /* ends where the next begins */
    REGION_LARGE_SHADOW,
    REGION_BERTHS,
    REGION_CHUNKS,
    REGION_AUDIT_ARENA,
    REGION_MARKER,
    REGION_STACKS,
    REGION_KEYS,
    REGION_NOTES,
    REGION_SITES,
    REGION_STACK_TRACES,
    REGION_FRAME_RULES,
    REGION_SAMPLES,
    REGION_DEBUG_LAPS,
    REGION_DEBUG_PAGES,
    REGION_DEBUG_SLOTS,
    REGION_SPARE_MAPPINGS,
    REGION_TAG_SHADOW,
    REGION_TAG_TILES,
    REGION_PROCESS,
    REGION_COUNT
};

struct region {
    uintptr_t start;
    size_t capacity;
    _Atomic size_t mapped; /* kept for metadata only; grows under the lock of the region's user */
};

INTERNAL struct region regions[REGION_COUNT];

void layout_init(void);

/* Puts so many bytes of berths before the large blocks, and their map before that of those. */
void layout_place_ring(size_t bytes);

/* Narrows the span zone to one alias, and puts the shadow after the last. The heap must not exist
 * yet. Returns false if the window is too small. */
bool layout_make_room_for_aliases(void);

/* Makes at least the first `size` bytes of a metadata region usable. They start as zeros. */
bool region_grow(enum region_id id, size_t size);

size_t layout_window_bytes(void);

/* Unmapped pages of ours, on which to try what the kernel does. */
enum scratch { SCRATCH_FOR_TRACKER, SCRATCH_FOR_GUARDS, SCRATCH_FOR_MINCORE, SCRATCH_FOR_COUNTING };
uintptr_t layout_scratch_page(enum scratch use);

/* Whether a range touches the window, or either region of blocks. */
bool layout_overlaps_window(uintptr_t start, size_t size);
bool layout_overlaps_blocks(uintptr_t start, size_t size);

/* An address below the window, for a page that is there to be seen in /proc/PID/maps. */
uintptr_t layout_signpost(uint32_t low_bits);

/* Shows the outside world that we serve malloc, and whether audits succeed: see beacon.h. */
void layout_show_beacon(bool healthy);

#endif
