#include "diagnose/provenance.h"

#include "diagnose/debug_heap.h"
#include "diagnose/samples.h"
#include "diagnose/sites.h"
#include "harden/checks.h"
#include "os/mte.h"

/* Its holder may be this thread, or one that an audit has stopped. */
static bool large_zone_answers(void)
{
    if (lock_held_from(LOCK_ZONE) || !lock_acquire_within(&large_zone.lock, NS_PER_S))
        return false;
    lock_release(&large_zone.lock);
    return true;
}

struct placed provenance_block_around(uintptr_t address)
{
    if (debug_heap_has(address))
        return debug_heap_around(address, NULL);
    bool is_large = mte_untagged(address) - large_zone.start < large_zone.capacity;
    return !is_large || large_zone_answers() ? placed_around(address) : (struct placed){0};
}

void provenance_recall(uintptr_t address, struct finding *finding)
{
    struct placed block = provenance_block_around(address);
    struct site_note sites = {0};
    if (!block.start)
        return;
    finding->block = block.start;
    finding->size = block.size;
    if (!checks.sites) {
        samples_recall(block.around, finding);
        return;
    }
    if (!debug_heap_around(address, &sites).start && block.around.record)
        sites = *note_of_sites(&block);
    site_to_trace(site_numbered(sites.allocated), &finding->allocated);
    if (block.around.state != SLOT_LIVE)
        site_to_trace(site_numbered(sites.freed), &finding->freed);
}
