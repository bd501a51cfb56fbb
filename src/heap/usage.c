#include "heap/usage.h"

#include "base/options.h"

struct usage usage;
THREAD_LOCAL size_t usage_freed_here;
#define AT_FIRST(name, at_first) at_first,
struct allowance allowance = {ALLOWANCES(AT_FIRST)};
struct zone span_zone, large_zone;
_Atomic uint32_t heap_epoch;
_Atomic bool heap_tampered_with, heap_has_grown;

/* The tables take less than this share of what they describe. Counting so much of it towards the
 * next audit keeps the addresses to a multiple of the heap. */
enum { ADDRESSES_PER_COUNTED_BYTE = 64 };

void usage_count_shed(size_t freed_bytes, size_t address_bytes, size_t kept_bytes)
{
    if (freed_bytes)
        add_relaxed(&usage.unmapped, freed_bytes);
    if (address_bytes || kept_bytes)
        add_relaxed(&usage.bookkeeping, address_bytes / ADDRESSES_PER_COUNTED_BYTE + kept_bytes);
}

size_t usage_purge(size_t size)
{
    if (!size || !option(purge))
        return 0;
    size_t purged = zone_purge(&large_zone, size);
    return purged + zone_purge(&span_zone, excess(size, purged));
}
