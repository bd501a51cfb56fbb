#include "os/aliases.h"

#include "base/options.h"
#include "base/sys.h"
#include "os/layout.h"
#include "os/pages.h"
#include "os/sandbox.h"

#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>

/* Newer than some supported headers. */
enum { ADVICE_COLLAPSE = 25 };

/* Each step costs a mapping in every alias, so the steps grow with the zone. */
#define LEAST_STEP_BYTES (8 * MIB)
enum { STEP_SHARE = 2 };

enum { SHARED = MAP_SHARED | MAP_ANONYMOUS | MAP_NORESERVE };

/* A fixed place lines its tiles up with huge pages. This one is unused, after the shadow. */
#define SPARE_DISTANCE (TAG_COUNT * ALIAS_BYTES + (ALIAS_BYTES >> TAG_GRANULE_SHIFT) + TILE_BYTES)

#define FAULT_AROUND_BYTES (64 * KIB)

struct aliases aliases;

/* After MCL_FUTURE a new mapping is locked and counted, but not what an unlocked one grows by. */
static long grow_unlocked(uintptr_t page, size_t size, int flags, uintptr_t target)
{
    sys(munlock, page, page_bytes);
    long result = sys(mremap, page, page_bytes, size, flags, target);
    if (result < 0)
        sys(munmap, page, page_bytes);
    return result;
}

static long claim(uintptr_t start, size_t size)
{
    long result = pages_reserve(start, aliases.locking ? page_bytes : size);
    if (!result && aliases.locking)
        result = grow_unlocked(start, size, 0, 0);
    return result < 0 ? result : 0;
}

/* Replaces what has been claimed. Only a file can be longer than its first mapping. */
static long map_shared(uintptr_t start, size_t size)
{
    if (!aliases.locking)
        return sys(mmap, start, size, PROT_READ | PROT_WRITE, SHARED | MAP_FIXED, -1, 0);
    long file = sys(memfd_create, "markus", MFD_CLOEXEC);
    if (file < 0)
        return file;
    long page = sys(ftruncate, file, size);
    if (!page)
        page = sys(mmap, 0, page_bytes, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    sys(close, file);
    return page < 0 ? page
                    : grow_unlocked((uintptr_t)page, size, MREMAP_MAYMOVE | MREMAP_FIXED, start);
}

/* Maps the shared memory at `source` in each alias but that in which it lies. */
static long spread(uintptr_t source, size_t in_zone, size_t size)
{
    for (size_t tag = 0; tag < TAG_COUNT; tag++) {
        uintptr_t target = aliases.start + tag * ALIAS_BYTES + in_zone;
        long result = target == source
                          ? 0
                          : sys(mremap, source, 0, size, MREMAP_MAYMOVE | MREMAP_FIXED, target);
        if (result < 0)
            return result;
        if (tag) /* one copy is enough for a core dump */
            sys(madvise, target, size, MADV_DONTDUMP);
    }
    return 0;
}

static void unmap_in_each(size_t in_zone, size_t size, size_t count)
{
    for (size_t tag = 0; tag < count; tag++)
        sys(munmap, aliases.start + tag * ALIAS_BYTES + in_zone, size);
}

/* mremap would replace whatever is there, so each place is claimed first. */
static long add_step(size_t in_zone, size_t size)
{
    long result = 0;
    size_t claimed = 0;
    while (claimed < TAG_COUNT &&
           !(result = claim(aliases.start + claimed * ALIAS_BYTES + in_zone, size)))
        claimed++;
    if (!result && (result = map_shared(aliases.start + in_zone, size)) >= 0)
        result = spread(aliases.start + in_zone, in_zone, size);
    if (result < 0)
        unmap_in_each(in_zone, size, claimed);
    return result == -EEXIST ? -ENOMEM : result;
}

/* The runtime reads a word of shadow at a time. */
static bool grow_tables(size_t zone_bytes)
{
    return region_grow(REGION_TAG_SHADOW, (zone_bytes >> TAG_GRANULE_SHIFT) + sizeof(uint64_t)) &&
           region_grow(REGION_TAG_TILES, (zone_bytes >> TILE_SHIFT) * sizeof(struct tile));
}

static long map_up_to(uintptr_t end)
{
    size_t mapped = load_relaxed(&aliases.mapped);
    if (end - aliases.start <= mapped)
        return 0;
    size_t needed = align_up(end - aliases.start, TILE_BYTES);
    size_t ample = mapped + max_size(LEAST_STEP_BYTES, mapped / STEP_SHARE);
    size_t wanted = clamp_size(align_up(ample, TILE_BYTES), needed, ALIAS_BYTES);
    long error = grow_tables(wanted) ? add_step(mapped, wanted - mapped) : -ENOMEM;
    if (error && wanted > needed && grow_tables(wanted = needed))
        error = add_step(mapped, wanted - mapped);
    if (error)
        return error;
    for (size_t at = mapped; at < wanted; at += TILE_BYTES)
        store_relaxed(&aliases.tiles[at >> TILE_SHIFT].tag, (uint8_t)(sys_random() % TAG_COUNT));
    store_release(&aliases.mapped, wanted);
    return 0;
}

/* Locks: the zone's. */
static long map_range(uintptr_t start, size_t size)
{
    long error = map_up_to(start + size);
    if (!error && aliases.locking && sys(mlock2, start, size, MLOCK_ONFAULT))
        return -ENOMEM;
    return error;
}

static bool discard_range(uintptr_t start, size_t size)
{
    /* MADV_DONTNEED would keep the contents. */
    if (sys(madvise, start, size, MADV_REMOVE) != 0)
        return false;
    for (uintptr_t at = align_down(start, TILE_BYTES); at < start + size; at += TILE_BYTES) {
        store_relaxed(&tile_around(at)->huge, false);
        store_relaxed(&tile_around(at)->thinned, true);
    }
    if (aliases.on_discard)
        aliases.on_discard(start - aliases.start, size);
    return true;
}

/* The addresses stay, but no longer count against the limit on locked memory. */
static bool unmap_range(uintptr_t start, size_t size)
{
    if (aliases.locking)
        sys(munlock, start, size);
    return discard_range(start, size);
}

static uintptr_t tile_start(uintptr_t address, unsigned tag)
{
    return align_down(untagged(address), TILE_BYTES) + tag * ALIAS_BYTES;
}

/* Unlike MADV_HUGEPAGE, this works while shmem_enabled is "never". It needs a page to begin with.
 */
bool aliases_make_spare_huge(uintptr_t start)
{
    if (!option(huge_pages) || option(syscalls) == SYSCALLS_BASIC)
        return false;
    (void)*(const volatile char *)start;
    return sys(madvise, start, TILE_BYTES, ADVICE_COLLAPSE) == 0;
}

/* Tries to make the tile around `address` one huge page, in every alias. */
static void make_huge(uintptr_t address)
{
    struct tile *tile = tile_around(address);
    store_relaxed(&tile->huge,
                  aliases_make_spare_huge(tile_start(address, load_relaxed(&tile->tag))));
}

const char *aliases_start(void)
{
    /* The limit counts every alias, and the program may need all that it was given. */
    struct rlimit limit = {RLIM_INFINITY, RLIM_INFINITY};
    sys(prlimit64, 0, RLIMIT_AS, NULL, &limit);
    if (limit.rlim_cur < TAG_COUNT * ALIAS_BYTES)
        return "RLIMIT_AS leaves no room for the aliases";
    if (!layout_make_room_for_aliases())
        return "the address space is too small for the aliases";

    aliases.start = regions[REGION_SPANS].start;
    aliases.shadow = (uint8_t *)regions[REGION_TAG_SHADOW].start;
    aliases.tiles = (struct tile *)regions[REGION_TAG_TILES].start;
    if (map_up_to(aliases.start + 1))
        return "the kernel refuses to map the aliases";
    aliases.bytes = TAG_COUNT * ALIAS_BYTES;
    pages_stand_in =
        (struct pages_stand_in){aliases.start, aliases.bytes, map_range,       unmap_range,
                                discard_range, make_huge,     in_current_alias};
    return NULL;
}

/* For a tile of small pages that is about to be reused. */
static void map_ahead(uintptr_t start)
{
    unsigned char present[TILE_BYTES / SMALLEST_PAGE_BYTES];
    if (sys_extra(EXTRA_MINCORE, mincore, start, TILE_BYTES, present) != 0)
        memset(present, !load_relaxed(&tile_around(start)->thinned), sizeof present);
    size_t pages = TILE_BYTES / page_bytes, found = 0;
    for (size_t i = 0; i < pages; i++)
        found += present[i] & 1;
    if (found >= pages - pages / 4)
        make_huge(start);

    /* A read maps its neighbours too, where each write would map one page. */
    for (size_t at = 0; at < TILE_BYTES; at += FAULT_AROUND_BYTES)
        if (present[at / page_bytes] & 1)
            (void)*(const volatile char *)(start + at);
}

void aliases_turn(uintptr_t address, unsigned tag)
{
    struct tile *tile = tile_around(address);
    unsigned last = atomic_exchange(&tile->tag, (uint8_t)tag);
    if (!load_relaxed(&tile->huge))
        map_ahead(tile_start(address, tag));

    /* This leaves the contents alone. Older blocks that are in use map their aliases again, which
     * for a huge page takes one fault. */
    for (unsigned other = 0; other < TAG_COUNT; other++)
        if (other != tag && (other == last || load_relaxed(&tile->huge)))
            sys(madvise, tile_start(address, other), TILE_BYTES, MADV_DONTNEED);
}

long aliases_map_spare(size_t size)
{
    uintptr_t start = aliases.start + SPARE_DISTANCE;
    long result = claim(start, size);
    if (!result && (result = map_shared(start, size)) < 0)
        sys(munmap, start, size);
    return result;
}

long aliases_replace(uintptr_t spare, size_t size)
{
    aliases.locking = false; /* a child inherits no locks */
    long error = spread(spare, 0, size);
    sys(munmap, spare, size);
    for (size_t i = 0; i < size >> TILE_SHIFT; i++)
        store_relaxed(&aliases.tiles[i].huge, false);
    return error;
}

void aliases_set_inherited(bool inherited)
{
    for (size_t tag = 0; tag < TAG_COUNT; tag++)
        sys(madvise, aliases.start + tag * ALIAS_BYTES, load_relaxed(&aliases.mapped),
            inherited ? MADV_DOFORK : MADV_DONTFORK);
}
