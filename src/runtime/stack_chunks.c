#include "runtime/stack_chunks.h"

#include "base/report.h"
#include "os/mte.h"
#include "os/pages.h"
#include "os/sandbox.h"
#include "runtime/masked_lock.h"
#include "world/remembered.h"

#include <sys/resource.h>
#include <unistd.h>

/* Chunks are cut from tracts, each twice as long as the last. They are ordinary private mappings,
 * so audits read them as they read any stack. */
enum { MOST_TRACTS = 32, PAGE_SHIFT = 12 };
#define FIRST_TRACT_BYTES (1 * MIB)
#define LONG_CHUNK_BYTES (256 * KIB)
#define LONGEST_EDGE_BYTES (1 * MIB)
#define LEAST_LIMIT_BYTES (2 * GIB)

static struct tract {
    uintptr_t start;
    size_t bytes, used;
    struct chunk *pages;
} tracts[MOST_TRACTS];
static _Atomic size_t tract_count;

static size_t whole_pages(size_t bytes)
{
    return align_up(bytes, (size_t)getpagesize());
}

static struct tract *tract_with_room(size_t bytes)
{
    size_t count = load_relaxed(&tract_count);
    if (count && tracts[count - 1].bytes - tracts[count - 1].used >= bytes)
        return &tracts[count - 1];
    size_t length = max_size(count ? 2 * tracts[count - 1].bytes : FIRST_TRACT_BYTES, bytes);
    struct tract *tract = &tracts[count]; /* the address space ends before the array does */
    *tract = (struct tract){(uintptr_t)table_memory(length), length, 0,
                            table_memory((length >> PAGE_SHIFT) * sizeof(struct chunk))};
    remember_mapping(tract->start, length);
    store_release(&tract_count, count + 1);
    return tract;
}

/* What lies before the first slot, and after the last one's gap. */
static size_t lead_bytes(const struct stack_tops *owner, size_t stride)
{
    if (!owner->tag_mask)
        return RED_ZONE_BYTES;
    return align_up(min_size(MTE_GUARD_SLOTS * stride, LONGEST_EDGE_BYTES), STACK_BEST_ALIGNMENT);
}

static size_t bytes_for(const struct stack_tops *owner, size_t stride, size_t slots)
{
    return whole_pages(lead_bytes(owner, stride) * (owner->tag_mask ? 2 : 1) + slots * stride + 1);
}

static struct range chunk_pages(const struct chunk *chunk)
{
    size_t stride = chunk_stride(chunk);
    uintptr_t start = chunk->first_slot - lead_bytes(chunk->owner, stride);
    return (struct range){start, start + bytes_for(chunk->owner, stride, chunk->slots)};
}

static size_t choose_slots(const struct stack_tops *owner, size_t stride, size_t least,
                           const struct chunk *before)
{
    size_t doubled = before ? min_size(2 * (size_t)before->slots, LONG_CHUNK_BYTES / stride) : 0;
    size_t slots = max_size(least, doubled);
    if (owner->tag_mask)
        return slots < MTE_GUARD_SLOTS && stride > LONG_CHUNK_BYTES / MTE_TAGS
                   ? slots
                   : slots | MTE_GUARD_SLOTS;
    return min_size((bytes_for(owner, stride, slots) - RED_ZONE_BYTES - 1) / stride,
                    STACK_MOST_ROOM);
}

/* Small frames on the machine's stack would let endless recursion use up all memory here. */
static size_t bytes_through(const struct chunk *chunk)
{
    size_t bytes = chunk->bytes_before + chunk->slots * stack_class_capacity(chunk->size_class);
    struct rlimit limit;
    if (bytes > LEAST_LIMIT_BYTES &&
        sys_extra(EXTRA_LIMITS, prlimit64, 0, RLIMIT_STACK, NULL, &limit) == 0 &&
        bytes > limit.rlim_cur)
        report_fatal("endless recursion: locals of one size fill %zu bytes", bytes);
    return bytes;
}

struct chunk *chunk_create(const struct stack_tops *owner, unsigned size_class, size_t least_slots,
                           const struct chunk *before)
{
    size_t stride = stack_class_capacity(size_class) + owner->gap_bytes;
    size_t slots = choose_slots(owner, stride, least_slots, before);
    size_t bytes = bytes_for(owner, stride, slots);
    struct tract *tract = tract_with_room(bytes);
    uintptr_t start = tract->start + tract->used;
    struct chunk *chunk = &tract->pages[tract->used >> PAGE_SHIFT];
    tract->used += bytes;
    *chunk = (struct chunk){.owner = owner,
                            .first_slot = start + lead_bytes(owner, stride),
                            .bytes_before = before ? bytes_through(before) : 0,
                            .slots = (uint16_t)slots,
                            .size_class = (uint8_t)size_class};
    for (size_t page = 0; page < bytes >> PAGE_SHIFT; page++)
        chunk[page].first_page = chunk;
    return chunk;
}

void chunk_guard(struct chunk *chunk)
{
    size_t stride = chunk_stride(chunk);
    if (chunk->owner->tag_mask) {
        mte_allow(chunk_pages(chunk));
        for (size_t slot = 0; slot < chunk->slots; slot++)
            mte_tag(chunk->first_slot + slot * stride, stride, (unsigned)(chunk->slots - slot));
    } else {
        for (size_t slot = 0; slot <= chunk->slots; slot++)
            red_zone_paint(chunk->first_slot + slot * stride - RED_ZONE_BYTES);
    }
    atomic_signal_fence(memory_order_release);
    chunk->guarded = true;
}

void chunk_discard(struct chunk *chunk)
{
    struct range pages = chunk_pages(chunk);
    if (chunk->guarded && pages_discard(pages.start, pages.end - pages.start))
        chunk->guarded = false;
}

struct chunk *chunk_around(uintptr_t address)
{
    for (size_t i = load_acquire(&tract_count); i--;)
        if (address - tracts[i].start < tracts[i].bytes)
            return tracts[i].pages[(address - tracts[i].start) >> PAGE_SHIFT].first_page;
    return NULL;
}

static struct object local_number(const struct chunk *chunk, size_t slot)
{
    if (slot >= chunk->slots)
        return (struct object){0};
    uintptr_t start = chunk->first_slot + slot * chunk_stride(chunk);
    uintptr_t top = chunk->owner->tops[chunk->size_class] >> STACK_ROOM_BITS;
    return (struct object){start, stack_class_capacity(chunk->size_class),
                           start < top || chunk_around(top) != chunk};
}

size_t chunk_room(const struct chunk *chunk, struct access access)
{
    size_t stride = chunk_stride(chunk), offset = access.address - chunk->first_slot;
    size_t slot = offset / stride;
    size_t room = slot < chunk->slots ? excess(stride - RED_ZONE_BYTES, offset - slot * stride) : 0;
    if (likely(access.size <= room))
        return room;
    size_t above = access.address < chunk->first_slot ? 0 : min_size(slot + 1, chunk->slots);
    trespass_report("stack", local_number(chunk, above - 1), local_number(chunk, above), access);
}

void chunk_report_mismatch(const struct chunk *chunk, uintptr_t tagged, bool write)
{
    size_t stride = chunk_stride(chunk), address = mte_untagged(tagged);
    size_t slot = (address - chunk->first_slot + MTE_TAGS * stride) / stride - MTE_TAGS;
    size_t below = slot - (slot + (tagged >> MTE_TAG_SHIFT) - chunk->slots) % MTE_TAGS;
    trespass_report("stack", local_number(chunk, below), local_number(chunk, below + MTE_TAGS),
                    (struct access){address, 0, write});
}
