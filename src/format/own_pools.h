/* The pools that well-known programs keep above malloc. An object that goes back to one is reused
 * at once, whatever points to it. Most read a variable that makes them call malloc instead. */
#ifndef MARKUS_FORMAT_OWN_POOLS_H
#define MARKUS_FORMAT_OWN_POOLS_H

#include "beacon.h"

#include <stdbool.h>
#include <stdint.h>

struct own_pool {
    const char *name;

    const char *variable, *off;           /* NULL if it has no switch */
    bool (*means_off)(const char *value); /* for a value of the user's */
    bool off_by_default;
    const char *companion;    /* a variable that must be 1 whenever we turn the pool off */
    const char *refused_with; /* a symbol of those builds that would not start without the pool */

    const char *symbols[2]; /* a program whose dynamic symbols include one of these has the pool */
    const char *library;    /* and one with a library of this prefix may have */
};

enum { OWN_POOL_COUNT = 5 };
extern const struct own_pool own_pools[OWN_POOL_COUNT];

/* The values of the own_pools option. */
enum { OWN_POOLS_NONE, OWN_POOLS_ALL, OWN_POOLS_AUTO };

static inline bool own_pool_is_unwanted(const struct own_pool *pool, uint64_t option)
{
    return option == OWN_POOLS_NONE || (option == OWN_POOLS_AUTO && pool->off_by_default);
}

/* Once a pool has read its switch, /proc/PID/maps shows what it found, as a page whose address has
 * these low bits. Positions in the table are thus fixed. */
#define OWN_POOL_LOW_BITS(index, off) \
    (BEACON_LOW_BITS - 0x20000u * (1 + 2 * (unsigned)(index) + (bool)(off)))

#endif
