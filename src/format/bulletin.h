/* The bulletin: what `markus check` and `markus stats` read from a running process, without its
 * help.
 *
 * Flags show in /proc/PID/maps, like the beacon: each that is raised is one readable page at an
 * address with known low bits. All else is reached from one record in the library's data, which
 * takes the right to read the process's memory. The record points at variables that the library
 * keeps anyway, so nothing is copied while the program runs, and it never points at a block.
 * It names its values, so a command can read a library of another age. */
#ifndef MARKUS_FORMAT_BULLETIN_H
#define MARKUS_FORMAT_BULLETIN_H

#include "beacon.h"

#include <stdint.h>

/* X(name, words): true or false; `markus check` prints the words. Only add to the end. */
#define BULLETIN_FLAGS(X)                 \
    X(hardened, "hardened")               \
    X(partly_hardened, "partly hardened") \
    X(pools, "pools")                     \
    X(tags, "tags")                       \
    X(bounds, "bounds")                   \
    X(second_heap, "second heap") /* Firefox's own allocator can still be reached */

/* X(name): a line of text, absent until it is set. */
#define BULLETIN_TEXTS(X) \
    X(version)            \
    X(obstacle) /* why the library is loaded and does not serve all of malloc */

#define FLAG_CONSTANT(name, words) FLAG_##name,
enum bulletin_flag { BULLETIN_FLAGS(FLAG_CONSTANT) FLAG_COUNT };

#define TEXT_CONSTANT(name) BULLETIN_##name,
enum bulletin_text { BULLETIN_TEXTS(TEXT_CONSTANT) BULLETIN_TEXT_COUNT };

/* Two of the largest pages apart, so that the kernel never joins two flags. */
#define FLAG_LOW_BITS(flag) (BEACON_LOW_BITS + 0x20000u * (1 + (unsigned)(flag)))

#define BULLETIN_MAGIC "markus: facts\0\0"
enum { BULLETIN_VERSION = 1 }; /* changes only if a field moves; new ones go at the end */

struct bulletin_table {
    const char *names;  /* one line for each value */
    const void *values; /* of 64 bits each */
};

/* Where the heap's totals are, in bytes. Threads report in batches, so they lag a little. */
struct bulletin_heap {
    const void *allocated, *freed_resident, *freed_unmapped, *released, *unmapped;
};

struct bulletin_record {
    char magic[sizeof BULLETIN_MAGIC];
    const struct bulletin_record *self; /* tells the record from a copy of its bytes */
    uint32_t version, size;
    uint64_t began_ns; /* on CLOCK_MONOTONIC; 0 in a copy of the library that never started */
    struct bulletin_heap heap;
    struct bulletin_table statistics;
    struct bulletin_table texts; /* the values point to strings, or are NULL */
    /* A line is "NAME DEFAULT SYNTAX", where SYNTAX is #number, #size, #text or the choices. */
    struct bulletin_table options;
    const void *option_texts; /* one array of option_text_bytes for each option */
    uint64_t option_text_bytes;
};

#endif
