/* The sizes of small blocks. Every request is padded by one byte, so that a pointer just past its
 * end still points into its own block. */
#ifndef MARKUS_HEAP_SIZE_CLASS_H
#define MARKUS_HEAP_SIZE_CLASS_H

#include "base/base.h"

enum { GRANULE_SHIFT = 4, GRANULE_BYTES = 1 << GRANULE_SHIFT, PADDING_BYTES = 1 };
enum { UNIT_SHIFT = 14, UNIT_BYTES = 1 << UNIT_SHIFT }; /* spans are made of these */

/* Each doubling above 256 has eight steps. They lie one granule above the round numbers, so that a
 * power of two still fits with its padding. The round sizes between them serve aligned requests. */
/* clang-format off */
#define SIZE_CLASSES                                                                               \
    16, 32, 48, 64, 80, 96, 112, 128, 144, 160, 176, 192, 208, 224, 240, 256,                      \
    272, 304, 320, 336, 368, 384, 400, 432, 464, 496, 512,                                         \
    528, 592, 656, 720, 768, 784, 848, 912, 976, 1024,                                             \
    1040, 1168, 1296, 1424, 1536, 1552, 1680, 1808, 1936, 2048,                                    \
    2064, 2320, 2576, 2832, 3088, 3344, 3600, 3856, 4096,                                          \
    4112, 4240, 4384, 4624, 5136, 5648, 6144, 6672, 7184, 7696, 8192,                              \
    8208, 8464, 9232, 10256, 11280, 12304, 13328, 14352, 15376,                                    \
    16400, 18448, 20496, 22544, 24592, 26640, 28688, 30736, 32784
/* clang-format on */

/* Class 0 stands for none. */
enum { CLASS_COUNT = COUNT(((uint16_t[]){0, SIZE_CLASSES})), SMALL_MAX_BYTES = 32784 };

/* A longer slot may have whole pages that its program never touches, and then neither do we. */
enum { SPARSE_SLOTS_ABOVE_BYTES = 4624 };

INTERNAL const uint16_t class_bytes[CLASS_COUNT];

/* How requests become slots, in the plain and the checked heap. Settled at start-up. */
struct classes {
    size_t fast_limit;  /* smaller requests may take the fast path */
    size_t small_limit; /* what would need a slot of this size gets whole pages */

    /* The least room on either side of a block. Only the checked heap, whose notes say where a
     * block lies, can have more than the padding. A lead is whole granules. */
    size_t lead_bytes, trail_bytes;

    /* The part of the trail that ends each slot and outlasts its blocks: a red zone, or nothing. */
    size_t gap_bytes;

    uint8_t of_last_byte[SMALL_MAX_BYTES / GRANULE_BYTES]; /* indexed by its granule */
};
INTERNAL struct classes classes;

void classes_init(bool fast_path);

/* The smallest class that holds `request`, its lead and its trail at that alignment, or 0. */
unsigned size_class_for(size_t request, size_t alignment);

/* Sorts the lengths of large blocks: each range ends at a power of two, or halfway to the next. */
static inline unsigned half_doublings(size_t size)
{
    unsigned log = floor_log2(size - 1);
    return 2 * log + ((size - 1) >> (log - 1) & 1);
}

#endif
