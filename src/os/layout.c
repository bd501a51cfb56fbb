#include "os/layout.h"

#include "base/report.h"
#include "base/sys.h"
#include "format/beacon.h"
#include "format/tag_format.h"
#include "os/pages.h"

#include <sys/auxv.h>
#include <sys/mman.h>

enum { MOST_ADDRESS_BITS = 47, FEWEST_ADDRESS_BITS = 36 };

/* The window is a sixteenth of the address space, and is shared out in parts. */
enum {
    WINDOW_PARTS = 256,
    SPANS_PARTS = 16,
    LARGE_AT_PART = 32,
    LARGE_PARTS = 192,
    METADATA_AT_PART = 228,
};
_Static_assert(METADATA_AT_PART + REGION_COUNT - REGION_UNITS < WINDOW_PARTS, "regions must fit");

#define GROWTH_BYTES (64 * KIB)
#define MOST_RING_BYTES (32 * GIB)

struct region regions[REGION_COUNT];
static size_t window_bytes;
static uintptr_t beacon;

/* Between 3/8 and 5/8 of the address space: above programs and their break, below the mappings
 * of both of the kernel's layouts. */
static uintptr_t choose_window(unsigned address_bits, uint64_t random)
{
    uintptr_t space = (uintptr_t)1 << address_bits;
    window_bytes = space / 16;
    uintptr_t start = space / 8 * 3 + random % (space / 4 - window_bytes - window_bytes / 8);

    /* With this bit set, no ASCII text looks like a pointer to a small block. */
    const uintptr_t not_ascii = (uintptr_t)0x80 << 32;
    return align_down(address_bits == MOST_ADDRESS_BITS ? start | not_ascii : start,
                      HUGE_PAGE_BYTES);
}

void layout_place_ring(size_t bytes)
{
    enum { BYTES_PER_BYTE_OF_MAP = 8 * SMALLEST_PAGE_BYTES };
    size_t map_bytes = align_down(bytes / BYTES_PER_BYTE_OF_MAP, GROWTH_BYTES);
    bytes = map_bytes * BYTES_PER_BYTE_OF_MAP;
    regions[REGION_RING] = (struct region){regions[REGION_LARGE].start - bytes, bytes, 0};
    regions[REGION_RING_SHADOW] =
        (struct region){regions[REGION_LARGE_SHADOW].start - map_bytes, map_bytes, 0};
}

static void share_out(uintptr_t window)
{
    size_t part = window_bytes / WINDOW_PARTS;
    regions[REGION_SPANS] = (struct region){window, SPANS_PARTS * part, 0};
    regions[REGION_LARGE] = (struct region){window + LARGE_AT_PART * part, LARGE_PARTS * part, 0};
    for (size_t id = REGION_UNITS; id < REGION_COUNT; id++)
        regions[id] = (struct region){window + (METADATA_AT_PART + id - REGION_UNITS) * part,
                                      part - HUGE_PAGE_BYTES, 0};
    layout_place_ring(min_size((LARGE_AT_PART - SPANS_PARTS) * part, MOST_RING_BYTES));
}

void layout_init(void)
{
    enum { TRIES_PER_SIZE = 3 };
    page_bytes = getauxval(AT_PAGESZ);
    long error = 0;
    for (unsigned bits = MOST_ADDRESS_BITS; bits >= FEWEST_ADDRESS_BITS; bits--)
        for (int try = 0; try < TRIES_PER_SIZE; try++) {
            share_out(choose_window(bits, sys_random()));
            error = pages_map(regions[REGION_PROCESS].start, page_bytes, PAGES_FOR_METADATA);
            if (!error) {
                regions[REGION_PROCESS].mapped = page_bytes;
                return;
            }
        }
    report_fatal("cannot map the heap: %s", report_error_name(error));
}

bool layout_make_room_for_aliases(void)
{
    const size_t alias = (size_t)1 << ALIAS_SHIFT, part = window_bytes / WINDOW_PARTS;
    if (LARGE_AT_PART * part != TAG_COUNT * alias)
        return false;
    regions[REGION_SPANS].capacity = alias;
    layout_place_ring(0);
    regions[REGION_TAG_SHADOW].start = regions[REGION_LARGE].start;
    regions[REGION_LARGE].start += part + alias; /* a fork makes its copy after the shadow */
    regions[REGION_LARGE].capacity -= part + alias;
    return true;
}

bool region_grow(enum region_id id, size_t size)
{
    struct region *region = &regions[id];
    size_t mapped = load_relaxed(&region->mapped);
    if (size <= mapped)
        return true;
    size_t wanted = align_up(max_size(size, mapped + mapped / 8), GROWTH_BYTES);
    if (wanted > region->capacity ||
        pages_map(region->start + mapped, wanted - mapped, PAGES_FOR_METADATA))
        return false;
    store_release(&region->mapped, wanted);
    return true;
}

size_t layout_window_bytes(void)
{
    return window_bytes;
}

uintptr_t layout_scratch_page(enum scratch use)
{
    return regions[REGION_PROCESS].start + regions[REGION_PROCESS].capacity -
           2 * page_bytes * (use + 1);
}

static bool overlaps(uintptr_t start, size_t size, uintptr_t our_start, size_t our_size)
{
    return start - our_start < our_size || (our_size && our_start - start < size);
}

bool layout_overlaps_window(uintptr_t start, size_t size)
{
    return overlaps(start, size, regions[REGION_SPANS].start, window_bytes);
}

bool layout_overlaps_blocks(uintptr_t start, size_t size)
{
    size_t block_bytes = window_bytes / WINDOW_PARTS * (LARGE_AT_PART + LARGE_PARTS);
    return overlaps(start, size, regions[REGION_SPANS].start, block_bytes);
}

uintptr_t layout_signpost(uint32_t low_bits)
{
    return align_down(regions[REGION_SPANS].start, 4 * GIB) - 4 * GIB + low_bits;
}

void layout_show_beacon(bool healthy)
{
    if (beacon) {
        sys(mprotect, beacon, page_bytes, healthy ? PROT_READ : PROT_NONE);
        return;
    }
    if (pages_map(layout_signpost(BEACON_LOW_BITS), page_bytes, PAGES_READ_ONLY) == 0)
        beacon = layout_signpost(BEACON_LOW_BITS);
}
