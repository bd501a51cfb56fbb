#include "heap/usage.h"

#include "base/options.h"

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
