#include "heap/usage.h"

#include "base/options.h"

/* So much may be idle in the ordinary course of reuse. */
#define IDLE_ALLOWANCE_BYTES (2 * MIB)
enum { IDLE_ALLOWANCE_SHARE = 16 };

/* Large blocks seldom find an exact fit, so a few of their size may be idle too. */
#define MOST_SIZE_ALLOWED_FOR (8 * MIB)
enum { IDLE_BLOCKS_ALLOWED = 6 };

struct usage usage;
struct zone span_zone, large_zone;
_Atomic uint32_t heap_epoch;
_Atomic bool heap_tampered_with, heap_has_grown;

size_t usage_purge(size_t size)
{
    if (!size || !option(purge))
        return 0;
    size_t purged = zone_purge(&large_zone, size);
    return purged + zone_purge(&span_zone, excess(size, purged));
}

void usage_make_room(size_t size, bool large)
{
    store_relaxed(&heap_has_grown, true);
    size_t allowance = max_size(IDLE_ALLOWANCE_BYTES, usage_heap_bytes() / IDLE_ALLOWANCE_SHARE);
    if (large)
        allowance =
            max_size(allowance, min_size(size, MOST_SIZE_ALLOWED_FOR) * IDLE_BLOCKS_ALLOWED);
    usage_purge(min_size(size, excess(usage_idle_bytes(), allowance)));
}
