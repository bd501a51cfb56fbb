/* --protect=tags: a layer between the program and the heap, which never sees a tag. A small block
 * gets one on its way out, and loses it on its way back.
 *
 * Each granule has a shadow byte. It is the one that tag_format.h asks for while the block is live,
 * and that without TAG_LIVE from then on, until the next block covers it. So it always tells the
 * last owner's tag, which the next owner never gets. Most get their tile's, and a tile turns to
 * another, at random, when a block would get its last owner's. The shadow of a block has one writer
 * at a time, and no lock. */
#ifndef MARKUS_RUNTIME_TAGS_H
#define MARKUS_RUNTIME_TAGS_H

#include "heap/small.h"
#include "os/aliases.h"
#include "os/protections.h"
#include "runtime/access.h"

enum { TAG_LIVE = 0x10, TAG_SHADOW_OF_ALIAS_0 = (uint8_t)-TAG_COUNT };

/* Call after layout_init, and before the heap exists. If tags cannot be had, says so. */
void tags_choose(void);

/* Call once the heap exists. */
void tags_start(void);

ALWAYS_INLINE uint8_t *tag_shadow_of(uintptr_t address)
{
    return aliases.shadow + (uint32_t)((address - aliases.start) >> TAG_GRANULE_SHIFT);
}

/* What the shadow must hold for this address to be used. */
ALWAYS_INLINE uint8_t tag_expected_by(uintptr_t address)
{
    return (uint8_t)(TAG_SHADOW_OF_ALIAS_0 + ((address - aliases.start) >> ALIAS_SHIFT));
}

/* Whether the address, which may be any, has a tag that is not its block's. */
ALWAYS_INLINE bool tag_is_stale(uintptr_t address)
{
    return is_aliased(address) && *tag_shadow_of(address) != tag_expected_by(address);
}

ALWAYS_INLINE void tag_paint(uint8_t *shadow, size_t count, uint8_t byte)
{
    uint64_t bytes = byte * (UINT64_MAX / UINT8_MAX);
    if (likely(count <= 3)) {
        shadow[0] = shadow[count / 2] = shadow[count - 1] = byte;
    } else if (count <= 2 * sizeof(uint32_t)) {
        __builtin_memcpy(shadow, &bytes, sizeof(uint32_t));
        __builtin_memcpy(shadow + count - sizeof(uint32_t), &bytes, sizeof(uint32_t));
    } else {
        for (size_t at = 0; at < count - sizeof bytes; at += sizeof bytes)
            __builtin_memcpy(shadow + at, &bytes, sizeof bytes);
        __builtin_memcpy(shadow + count - sizeof bytes, &bytes, sizeof bytes);
    }
}

ALWAYS_INLINE bool tag_shadow_holds(const uint8_t *shadow, size_t count, uint8_t byte)
{
    const uint64_t ones = UINT64_MAX / UINT8_MAX;
    for (uint64_t word;; shadow += sizeof word, count -= sizeof word) {
        __builtin_memcpy(&word, shadow, sizeof word);
        word ^= byte * ones;
        uint64_t equal = (word - ones) & ~word & ones << 7;
        if (likely(count <= sizeof word))
            return equal << (64 - 8 * count);
        if (equal)
            return true;
    }
}

uintptr_t tags_attach_slow(uintptr_t slot, size_t size);

/* Tags a slot that has just become live, and returns its tagged address. */
ALWAYS_INLINE uintptr_t tags_attach_to_slot(uintptr_t slot, size_t size)
{
    size_t in_zone = slot - aliases.start, count = size >> TAG_GRANULE_SHIFT;
    uint8_t *shadow = aliases.shadow + (in_zone >> TAG_GRANULE_SHIFT);
    const struct tile *tile = &aliases.tiles[in_zone >> TILE_SHIFT];
    uint8_t live = load_relaxed(&tile->live);
    if (unlikely(!live || (in_zone ^ (in_zone + size - 1)) >> TILE_SHIFT ||
                 tag_shadow_holds(shadow, count, live ^ TAG_LIVE) ||
                 (load_relaxed(&tile->shunned) >> live % TAG_COUNT & 1 &&
                  tag_shadow_holds(shadow, count, 0))))
        return tags_attach_slow(slot, size);
    tag_paint(shadow, count, live);
    return slot + live % TAG_COUNT * ALIAS_BYTES;
}

/* The same for what any allocation returned, if it is a small block. */
void *tags_attach(void *block);

/* Makes every pointer to a live slot stale. It must come before the quarantine, after which the
 * slot may have a new owner at any time. */
ALWAYS_INLINE void tags_revoke(uintptr_t slot, size_t size)
{
    uint8_t *shadow = tag_shadow_of(slot);
    tag_paint(shadow, size >> TAG_GRANULE_SHIFT, *shadow & ~TAG_LIVE);
}

/* The fast paths of small.h, with tags. They too decline whatever is unusual, and all calls in a
 * heap whose blocks have notes. */
struct tags_fast {
    size_t limit;      /* requests below this */
    size_t zone_bytes; /* of all the aliases, or 0 */
};
INTERNAL struct tags_fast tags_fast;

ALWAYS_INLINE struct bin *tags_ready_bin(size_t request)
{
    if (unlikely(request >= tags_fast.limit))
        return NULL;
    return cache_ready_bin(request);
}

ALWAYS_INLINE void *tags_take(struct bin *bin)
{
    return (void *)tags_attach_to_slot((uintptr_t)bin_take_lowest(bin), bin->slot_bytes);
}

ALWAYS_INLINE bool tags_find_live(const void *block, struct slot *slot)
{
    uintptr_t address = (uintptr_t)block;
    size_t in_zone = (address - aliases.start) % ALIAS_BYTES;
    return likely(address - aliases.start < tags_fast.zone_bytes) &&
           likely(in_zone < load_acquire(&span_zone.top)) && likely(!slot_around(in_zone, slot)) &&
           likely(*tag_shadow_of(address) == tag_expected_by(address)) &&
           likely(load_relaxed(slot->state) == SLOT_LIVE);
}

ALWAYS_INLINE bool tags_try_free(void *block)
{
    struct slot slot;
    if (unlikely(!tags_find_live(block, &slot) || my_cache->bytes_until_report < slot.size))
        return false;
    tags_revoke((uintptr_t)block, slot.size);
    return small_try_quarantine(block, slot);
}

/* Returns what heap_resize would, or NULL. */
void *tags_try_resize(void *block, size_t size);

COLD _Noreturn void tags_report(struct access access);

/* Reports an access to a freed large block, where the kernel would only return EFAULT. */
void tags_check_large(struct access access);

#endif
