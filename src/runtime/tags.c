#include "runtime/tags.h"

#include "base/options.h"
#include "base/report.h"
#include "diagnose/fault_report.h"
#include "harden/checks.h"
#include "harden/notes.h"
#include "heap/heap.h"
#include "os/pages.h"
#include "os/random.h"
#include "runtime/check.h"

#define TILE_BYTES ((size_t)1 << TILE_SHIFT)
enum { ALL_TAGS = (1 << TAG_COUNT) - 1 };

/* A tile never again draws the tags that its discarded shadow held, so they must be few. */
enum { MOST_SHUNNED = 4 };

/* Small pages cost a fault and a TLB entry in each alias. So where blocks keep being reused, we ask
 * for a huge page, once in this many draws of a tile. */
enum { DRAWS_PER_HUGE_PAGE = 16 };

EXPORT uintptr_t markus_rt_tag_base = TAG_BASE_IDLE;

struct tags_fast tags_fast;

void tags_choose(void)
{
    const char *obstacle = protects(tags) ? aliases_start() : NULL;
    if (!obstacle)
        return;
    protections_in_force &= ~PROTECT(tags);
    report("code built with --protect=tags runs without it: %s", obstacle);
}

/* A bit for each tag that the shadow holds. */
static unsigned tags_in(const uint8_t *shadow, size_t count)
{
    unsigned tags = 0;
    for (size_t i = 0; i < count; i++) {
        tags |= (unsigned)(shadow[i] != 0) << shadow[i] % TAG_COUNT;
        while (i + sizeof(uint64_t) < count &&
               !memcmp(shadow + i, shadow + i + 1, sizeof(uint64_t)))
            i += sizeof(uint64_t); /* most of it comes in long runs */
    }
    return tags;
}

/* A shadow of zeros matches no pointer, so all that would be lost is the tags of the last owners.
 */
static void discard_shadow(size_t in_zone, size_t size)
{
    size_t step = page_bytes << TAG_GRANULE_SHIFT;
    for (size_t at = align_up(in_zone, step); at + step <= in_zone + size; at += step) {
        uint8_t *shadow = aliases.shadow + (at >> TAG_GRANULE_SHIFT);
        struct tile *tiles = &aliases.tiles[at >> TILE_SHIFT];
        unsigned tags = tags_in(shadow, page_bytes);
        bool partly_gone = tag_shadow_holds(shadow, page_bytes, 0);
        for (size_t i = 0; partly_gone && i < step / TILE_BYTES; i++)
            tags |= load_relaxed(&tiles[i].shunned);
        if (count_bits(tags) > MOST_SHUNNED || !pages_discard((uintptr_t)shadow, page_bytes))
            continue;
        for (size_t i = 0; i < step / TILE_BYTES; i++) {
            store_relaxed(&tiles[i].shunned, (uint16_t)tags);
            store_relaxed(&tiles[i].live, 0);
        }
    }
}

static void (*next_explainer)(const siginfo_t *info, const void *context);

/* A freed large block is inaccessible, and so are its addresses until their next turn. */
static void explain_fault(const siginfo_t *info, const void *context)
{
    if (next_explainer)
        next_explainer(info, context);
    tags_check_large(
        (struct access){(uintptr_t)info->si_addr, 0, arch_context_was_writing(context)});
}

void tags_start(void)
{
    next_explainer = fault_explainer;
    fault_explainer = explain_fault;
    if (!checks.on)
        tags_fast = (struct tags_fast){classes.small_limit,
                                       option(on_free) == ON_FREE_ZERO ? aliases.bytes : 0};
    aliases.on_discard = discard_shadow;
    markus_rt_tag_base = (uintptr_t)aliases.shadow;
}

static unsigned draw_among(unsigned tags)
{
    for (size_t passed = random_below(count_bits(tags)); passed; passed--)
        tags &= tags - 1;
    return lowest_bit(tags);
}

static void begin_generation(struct tile *tile, uintptr_t slot, unsigned tag)
{
    store_relaxed(&tile->live, (uint8_t)(TAG_SHADOW_OF_ALIAS_0 + tag));
    uint8_t draws = (uint8_t)(load_relaxed(&tile->draws) + 1);
    store_relaxed(&tile->draws, draws);
    size_t place = (size_t)(tile - aliases.tiles);
    if (draws > 1 && (draws + place) % DRAWS_PER_HUGE_PAGE == 0)
        aliases_make_huge(align_down(slot, HUGE_PAGE_BYTES), true);

    /* A read maps the whole tile in the new alias, where each write would map one page. */
    (void)*(const volatile char *)(slot + tag * ALIAS_BYTES);
}

uintptr_t tags_attach_slow(uintptr_t slot, size_t size)
{
    size_t in_zone = slot - aliases.start, count = size >> TAG_GRANULE_SHIFT;
    uint8_t *shadow = tag_shadow_of(slot);
    struct tile *tile = &aliases.tiles[in_zone >> TILE_SHIFT];
    unsigned shunned = load_relaxed(&tile->shunned) |
                       load_relaxed(&aliases.tiles[(in_zone + size - 1) >> TILE_SHIFT].shunned);
    unsigned barred = tags_in(shadow, count) | shunned;
    uint8_t live = load_relaxed(&tile->live);
    unsigned tag = live % TAG_COUNT;
    if (!live || barred >> tag & 1) {
        /* A long slot may cover former blocks of every tag. One sixteenth of them then match. */
        tag = draw_among(barred == ALL_TAGS ? ALL_TAGS & ~shunned : ALL_TAGS & ~barred);
        begin_generation(tile, slot, tag);
    }
    tag_paint(shadow, count, (uint8_t)(TAG_SHADOW_OF_ALIAS_0 + tag));
    return slot + tag * ALIAS_BYTES;
}

void *tags_attach(void *block)
{
    uintptr_t address = (uintptr_t)block;
    if (!is_aliased(address))
        return block;
    struct slot slot;
    ptrdiff_t lead = slot_around(address - aliases.start, &slot);
    return (char *)tags_attach_to_slot(address - (size_t)lead, slot.size) + lead;
}

void *tags_try_resize(void *block, size_t size)
{
    struct slot slot;
    if (!size || !tags_find_live(block, &slot) || slot.pool == POOL_POINTER_FREE)
        return NULL;
    if (heap_size_suits(slot.size, size))
        return block;
    struct bin *bin = tags_ready_bin(heap_size_with_headroom(slot.size, size));
    return bin ? memcpy(tags_take(bin), block, min_size(size, slot.size)) : NULL;
}

void tags_report(struct access access)
{
    uintptr_t address = untagged(access.address);
    struct placed block = placed_around(address);
    bool ever_used = block.start && block.around.state != SLOT_FREE;
    if (!ever_used && address - aliases.start < load_relaxed(&aliases.mapped))
        ever_used = *tag_shadow_of(address) ||
                    load_relaxed(&aliases.tiles[(address - aliases.start) >> TILE_SHIFT].shunned);
    if (!ever_used)
        report_access("access outside any block", 0, 0, access);
    report_access("use after free", block.start, block.size, access);
}

/* What a failed inline check calls. */
EXPORT _Noreturn void markus_rt_tag_mismatch(uintptr_t address, size_t size, bool write)
{
    check_range((const void *)address, size, write); /* an overflow is named as one */
    tags_report((struct access){address, size, write});
}

void tags_check_large(struct access access)
{
    if (access.address - large_zone.start >= load_acquire(&large_zone.top) || lock_any_held())
        return;
    const struct extent *extent = zone_follow_signposts(&large_zone, access.address);
    if (extent && extent->kind == EXTENT_LIVE)
        return;
    struct placed block = placed_around(access.address);
    if (!block.start || block.around.state != SLOT_LIVE)
        report_access("use after free", block.start, block.size, access);
}
