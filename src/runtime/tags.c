#include "runtime/tags.h"

#include "base/options.h"
#include "base/stats.h"
#include "diagnose/fault_report.h"
#include "harden/checks.h"
#include "harden/notes.h"
#include "heap/heap.h"
#include "os/pages.h"
#include "os/random.h"

enum { ALL_TAGS = (1 << TAG_COUNT) - 1 };

/* Where its shadow has been discarded, a tile avoids every tag that it held, so they must be few.
 */
enum { MOST_SHUNNED = 4 };

EXPORT uintptr_t markus_rt_tag_base = TAG_BASE_IDLE;

struct tags_fast tags_fast;

void tags_choose(void)
{
    const char *obstacle = protects(tags) ? aliases_start() : NULL;
    if (obstacle)
        protections_give_up(PROTECT(tags), obstacle);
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
    size_t step = page_bytes << TAG_GRANULE_SHIFT, end = align_down(in_zone + size, step);
    for (size_t at = align_up(in_zone, step), next; at < end; at = next) {
        next = min_size(align_down(at, TILE_BYTES) + TILE_BYTES, end);
        uint8_t *shadow = aliases.shadow + (at >> TAG_GRANULE_SHIFT);
        size_t count = (next - at) >> TAG_GRANULE_SHIFT;
        struct tile *tile = &aliases.tiles[at >> TILE_SHIFT];
        unsigned tags = tags_in(shadow, count);
        uint16_t before = load_relaxed(&tile->shunned), after = (uint16_t)(before | tags);
        if (count_bits(after) > MOST_SHUNNED ||
            !atomic_compare_exchange_strong(&tile->shunned, &before, after))
            continue;
        pages_discard((uintptr_t)shadow, count);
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

static unsigned draw_outside(unsigned barred)
{
    unsigned tags = ALL_TAGS & ~barred;
    for (size_t passed = random_below(count_bits(tags)); passed; passed--)
        tags &= tags - 1;
    return lowest_bit(tags);
}

/* Slots come back only with an audit, so one turn for each is enough to serve most of them. */
static unsigned choose_tag(uintptr_t slot, unsigned barred)
{
    struct tile *tile = tile_around(slot);
    unsigned tag = load_relaxed(&tile->tag), spare = load_relaxed(&tile->spare);
    uint16_t audits = (uint16_t)stat_get(audits);
    if (barred >> tag & 1 && audits != load_relaxed(&tile->audits)) {
        store_relaxed(&tile->audits, audits);
        store_relaxed(&tile->spare, (uint8_t)(spare = tag));
        aliases_turn(slot, tag = draw_outside(barred));
    }
    uint8_t live = (uint8_t)(TAG_SHADOW_OF_ALIAS_0 + tag);
    if (load_relaxed(&tile->live) != live)
        store_relaxed(&tile->live, live);
    if (!(barred >> tag & 1))
        return tag;
    if (barred >> spare & 1)
        store_relaxed(&tile->spare, (uint8_t)(spare = draw_outside(barred)));
    return spare;
}

uintptr_t tags_attach_slow(uintptr_t slot, size_t size)
{
    size_t count = size >> TAG_GRANULE_SHIFT;
    uint8_t *shadow = tag_shadow_of(slot);
    unsigned shunned = load_relaxed(&tile_around(slot)->shunned) |
                       load_relaxed(&tile_around(slot + size - 1)->shunned);
    unsigned barred = tags_in(shadow, count) | (tag_shadow_holds(shadow, count, 0) ? shunned : 0);

    /* A long slot may cover former blocks of every tag. One sixteenth of them then match. */
    unsigned tag = choose_tag(slot, barred == ALL_TAGS ? shunned : barred);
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
        ever_used = *tag_shadow_of(address) || load_relaxed(&tile_around(address)->shunned);
    if (!ever_used)
        report_access("access outside any block", 0, 0, access);
    report_access("use after free", block.start, block.size, access);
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
