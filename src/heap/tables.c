#include "heap/tables.h"

#include "heap/shed.h"
#include "heap/usage.h"
#include "os/pages.h"
#include "os/ranges.h"

/* Of descriptors, and of the blocks that the other tables describe. */
#define WORTH_DESCRIPTOR_BYTES (256 * KIB)
#define WORTH_RELEASED_BYTES (16 * MIB)

static void add_spare(uintptr_t start, size_t size, void *set)
{
    vector_push((range_set *)set, {start, start + size});
}

/* What there is no memory to list is lost, which is no worse than keeping it. */
static void trim_descriptors(void)
{
    LOCAL_RANGES(spares);
    arena_take_spares(&heap_arena, add_spare, &spares);
    ranges_normalise(&spares);
    for_each (run, &spares)
        arena_put_run(&heap_arena, run->start, run->end - run->start);
}

void tables_trim(void)
{
    static size_t released_before;
    if (load_relaxed(&heap_arena.freed_bytes) >= WORTH_DESCRIPTOR_BYTES)
        trim_descriptors();
    if (load_relaxed(&usage.released) - released_before < WORTH_RELEASED_BYTES)
        return;
    released_before = load_relaxed(&usage.released);
    zone_shed_tables(&span_zone);
    zone_shed_tables(&large_zone);

    /* Between audits, the shadow map holds only zeros. */
    static const enum region_id maps[] = {REGION_SPAN_SHADOW, REGION_RING_SHADOW,
                                          REGION_LARGE_SHADOW};
    for (size_t i = 0; i < COUNT(maps); i++)
        shed(regions[maps[i]].start, load_acquire(&regions[maps[i]].mapped), SHED_PAGES);
}
