#include "heap/chunk.h"

#include "base/stats.h"
#include "heap/backing.h"
#include "heap/shed.h"

#include <string.h>

/* Each abandoned chunk is a mapping, a page table and a few pages, so only so many may wait for
 * their survivors. Each brings the next audit, which tidies them, a little nearer. */
#define ABANDONED_COST_BYTES (64 * KIB)

_Atomic bool chunks_tampered_with;

static struct ring_chunk *spare; /* guarded by berths_lock */
static _Atomic size_t made, abandoned;
static _Atomic bool any_untidy;

static struct ring_chunk *chunk_numbered(size_t number)
{
    return (struct ring_chunk *)regions[REGION_CHUNKS].start + number;
}

static struct ring_chunk *take_spare(void)
{
    lock_acquire(&berths_lock);
    struct ring_chunk *chunk = spare;
    size_t count = load_relaxed(&made);
    if (chunk) {
        spare = chunk->next_spare;
    } else if (region_grow(REGION_CHUNKS, (count + 1) * sizeof *chunk)) {
        chunk = chunk_numbered(count);
        store_release(&made, count + 1);
    }
    lock_release(&berths_lock);
    return chunk;
}

static void drop_entries(struct ring_chunk *chunk, size_t from, size_t to)
{
    shed_pages_within((uintptr_t)(chunk->entries + from / GRANULE_BYTES),
                      (uintptr_t)(chunk->entries + to / GRANULE_BYTES));
}

static void put_spare(struct ring_chunk *chunk)
{
    store_relaxed(&chunk->start, 0);
    drop_entries(chunk, 0, BERTH_BYTES);
    lock_acquire(&berths_lock);
    chunk->next_spare = spare;
    spare = chunk;
    lock_release(&berths_lock);
}

static struct range inner_entries(const struct ring_chunk *chunk)
{
    return (struct range){align_up((uintptr_t)chunk->entries, page_bytes),
                          align_down((uintptr_t)(chunk + 1), page_bytes)};
}

void chunks_unmap_spare(void)
{
    lock_acquire(&berths_lock);
    for (struct ring_chunk *chunk = spare; chunk; chunk = chunk->next_spare) {
        struct range inner = inner_entries(chunk);
        chunk->unmapped = chunk->unmapped || pages_unmap(inner.start, inner.end - inner.start);
    }
    lock_release(&berths_lock);
}

static bool has_entries(struct ring_chunk *chunk)
{
    struct range inner = inner_entries(chunk);
    if (chunk->unmapped && !pages_map(inner.start, inner.end - inner.start, PAGES_FOR_METADATA))
        chunk->unmapped = false;
    return !chunk->unmapped;
}

static size_t used_bytes(const struct ring_chunk *chunk)
{
    const _Atomic size_t *cutting = load_acquire(&chunk->cutting);
    return load_acquire(cutting ? cutting : &chunk->used_bytes);
}

static void count_dropped(struct ring_chunk *chunk, size_t dead_bytes)
{
    usage_count_shed(dead_bytes - chunk->dropped_bytes, 0, 0);
    stat_add(bytes_retired, dead_bytes - chunk->dropped_bytes);
    chunk->dropped_bytes = dead_bytes;
}

/* Retires the berth that a dead chunk is in, and notes its next. */
static void leave_for(struct ring_chunk *chunk, uintptr_t next)
{
    uintptr_t start = load_relaxed(&chunk->start);
    size_t used = used_bytes(chunk);
    count_dropped(chunk, used);
    chunk->dead_bytes = chunk->dead_bytes_at_end = chunk->dropped_bytes = 0;
    store_relaxed(&chunk->used_bytes, 0);
    atomic_store(&chunk->start, next);
    berth_retire(start, used, next);
}

static void destroy(struct ring_chunk *chunk)
{
    leave_for(chunk, 0);
    put_spare(chunk);
}

struct ring_chunk *chunk_open(size_t length, bool must_be_huge)
{
    struct ring_chunk *chunk =
        load_relaxed(&abandoned) < load_relaxed(&allowance.abandoned_chunks) ? take_spare() : NULL;
    uintptr_t start = chunk && has_entries(chunk) ? berth_take(chunk) : 0;
    if (!start) {
        if (chunk)
            put_spare(chunk);
        return NULL;
    }
    chunk->length = length;
    chunk->thinned = false;
    store_release(&chunk->start, start);
    if (pages_renew(start, BERTH_BYTES) && (backing_for_chunk(start, length) || !must_be_huge))
        return chunk;
    destroy(chunk);
    return NULL;
}

/* Two racing frees can leave an entry that leads to one that has been dropped. */
static size_t step_of(uint32_t entry)
{
    return max_size(entry_bytes(entry), GRANULE_BYTES);
}

/* The offset of the first block from `at` on that is not dead, or `used`, unless that takes more
 * than so many steps. */
static size_t skip_dead(const struct ring_chunk *chunk, size_t at, size_t used, size_t steps)
{
    const chunk_entry *each = &chunk->entries[at / GRANULE_BYTES];
    const chunk_entry *end = &chunk->entries[used / GRANULE_BYTES];
    for (uint32_t entry; each < end && !((entry = load_acquire(each)) & ENTRY_STATE);) {
        each += entry >> ENTRY_LENGTH_SHIFT;
        if (unlikely(!entry || !--steps))
            break;
    }
    return min_size((size_t)(each - chunk->entries) * GRANULE_BYTES, used);
}

static bool line_is_dead(const chunk_entry *entries)
{
    const _Atomic uint64_t *pairs = (const void *)entries;
    uint64_t states = 0;
#pragma GCC unroll 8
    for (size_t i = 0; i < CACHE_LINE / sizeof *pairs; i++)
        states |= load_acquire(&pairs[i]);
    return !((states | states >> 32) & ENTRY_STATE);
}

/* Each step of a walk waits for the one before, so among short blocks it is quicker to read every
 * entry. That starts at the end, where the survivors usually are. */
bool chunk_is_dead(struct ring_chunk *chunk)
{
    enum { STEPS = 32, LEAST_STRIDE = 128 * KIB };
    enum { LINE_BYTES = CACHE_LINE / sizeof(chunk_entry) * GRANULE_BYTES };
    size_t used = used_bytes(chunk), first = chunk->dead_bytes;
    for (size_t stride = LEAST_STRIDE; stride >= LEAST_STRIDE; first += stride)
        stride = skip_dead(chunk, first, used, STEPS) - first;
    chunk->dead_bytes = first;
    if (first == used || load_acquire(&chunk->entries[first / GRANULE_BYTES]) & ENTRY_STATE)
        return first == used;
    size_t all = align_up(used, LINE_BYTES), end = all - chunk->dead_bytes_at_end;
    while (end > first && line_is_dead(&chunk->entries[(end - LINE_BYTES) / GRANULE_BYTES]))
        end -= LINE_BYTES;
    chunk->dead_bytes_at_end = all - end;
    return end <= first;
}

bool chunk_move(struct ring_chunk *chunk)
{
    uintptr_t next = berth_take(chunk);
    if (next && pages_move(load_relaxed(&chunk->start), next, BERTH_BYTES)) {
        leave_for(chunk, next);
        return true;
    }
    if (next)
        berth_retire(next, 0, false);
    return false;
}

/* Makes one entry of a run of dead blocks that has whole pages, and drops those. */
static void close_gap(struct ring_chunk *chunk, size_t from, size_t to)
{
    chunk_entry *entry = &chunk->entries[from / GRANULE_BYTES];
    uintptr_t start = load_relaxed(&chunk->start);
    if (align_up(from, page_bytes) + page_bytes > to ||
        load_relaxed(entry) == entry_make(to - from, ENTRY_GAP))
        return;
    store_relaxed(entry, entry_make(to - from, ENTRY_GAP));
    shed_pages_within(start + from, start + to);
    drop_entries(chunk, from + GRANULE_BYTES, to);
}

/* Leaves `spared` bytes after the last block alone. */
static void thin(struct ring_chunk *chunk, size_t spared, struct lifetimes *lifetimes)
{
    size_t used = used_bytes(chunk), dead_bytes = 0;
    for (size_t at = 0, live; at < used; at = live) {
        live = skip_dead(chunk, at, used, SIZE_MAX);
        close_gap(chunk, at, live);
        dead_bytes += live - at;
        if (live == used)
            break;
        uint32_t entry = load_relaxed(&chunk->entries[live / GRANULE_BYTES]);
        if (lifetimes)
            lifetimes_ban(lifetimes, entry >> ENTRY_SITE_SHIFT & (SITES - 1));
        live += step_of(entry);
    }
    size_t end = min_size(used + spared, BERTH_BYTES);
    shed_pages_within(load_relaxed(&chunk->start) + end, load_relaxed(&chunk->start) + BERTH_BYTES);
    drop_entries(chunk, end, BERTH_BYTES);
    count_dropped(chunk, max_size(dead_bytes, chunk->dropped_bytes));
    chunk->dead_bytes = chunk->dead_bytes_at_end = 0;
    chunk->thinned = true;
}

void chunk_thin(struct ring_chunk *chunk)
{
    thin(chunk, SMALL_MAX_BYTES, NULL);
}

static void note_untidy(struct ring_chunk *chunk, size_t cost_bytes)
{
    atomic_store(&chunk->untidy, true);
    atomic_store(&any_untidy, true);
    usage_count_shed(0, 0, cost_bytes);
}

bool chunk_give_up(struct ring_chunk *chunk, struct lifetimes *lifetimes)
{
    if (chunk_is_dead(chunk)) {
        destroy(chunk);
        return false;
    }
    thin(chunk, 0, lifetimes);
    add_relaxed(&abandoned, 1);
    atomic_store(&chunk->abandoned, true);
    note_untidy(chunk, ABANDONED_COST_BYTES);
    return true;
}

void chunks_give_up_all_but(struct ring_chunk *const *kept, size_t count)
{
    for (uintptr_t at = regions[REGION_RING].start; berth_around(at); at += BERTH_BYTES) {
        struct ring_chunk *chunk = load_relaxed(&berth_around(at)->chunk);
        bool stays = !chunk || load_relaxed(&chunk->abandoned);
        for (size_t i = 0; i < count; i++)
            stays |= chunk == kept[i];
        if (chunk && load_relaxed(&chunk->start) != at) { /* it was arriving, or had left */
            berth_retire(at, 0, false);
        } else if (!stays) {
            store_relaxed(&chunk->used_bytes, used_bytes(chunk));
            store_relaxed(&chunk->cutting, NULL);
            chunk_give_up(chunk, NULL);
        }
    }
}

void chunks_tidy(void)
{
    if (!atomic_exchange(&any_untidy, false))
        return;
    for (size_t number = 0; number < load_acquire(&made); number++) {
        struct ring_chunk *chunk = chunk_numbered(number);
        if (!atomic_load(&chunk->abandoned) || !atomic_exchange(&chunk->untidy, false))
            continue;
        if (!chunk_is_dead(chunk)) {
            thin(chunk, 0, NULL);
            continue;
        }
        atomic_store(&chunk->abandoned, false);
        add_relaxed(&abandoned, -1);
        destroy(chunk);
    }
}

static struct block forgotten_block(uintptr_t address)
{
    return (struct block){align_down(address, GRANULE_BYTES), .state = SLOT_QUARANTINED,
                          .watched = true, .in_chunk = true};
}

struct block chunk_block_around(uintptr_t address)
{
    struct berth *berth = berth_around(address);
    enum berth_state state = berth ? load_acquire(&berth->state) : BERTH_FREE;
    if (state == BERTH_FREE || state == BERTH_FOREIGN)
        return (struct block){0};
    uintptr_t start = align_down(address, BERTH_BYTES);
    struct ring_chunk *chunk = load_acquire(&berth->chunk);
    if (!chunk || load_acquire(&chunk->start) != start)
        return forgotten_block(address);

    /* Only a walk from the start tells a dead block's entry from a leftover. */
    size_t offset = address - start, at = align_down(offset, GRANULE_BYTES);
    uint32_t entry = load_acquire(&chunk->entries[at / GRANULE_BYTES]);
    if (!(entry & ENTRY_STATE)) {
        if (offset >= used_bytes(chunk))
            return (struct block){0};
        for (at = 0;
             at + step_of(entry = load_acquire(&chunk->entries[at / GRANULE_BYTES])) <= offset;)
            at += step_of(entry);
    }
    if (!entry || (entry & ENTRY_GAP) || load_acquire(&chunk->start) != start)
        return forgotten_block(address);
    bool live = (entry & ENTRY_STATE) == ENTRY_LIVE || (entry & ENTRY_STATE) == ENTRY_WATCHED;
    return (struct block){start + at,
                          entry_bytes(entry),
                          live ? SLOT_LIVE : SLOT_QUARANTINED,
                          .watched = (entry & ENTRY_STATE) != ENTRY_LIVE,
                          .in_chunk = true,
                          .record = chunk};
}

static chunk_entry *entry_of(struct block block)
{
    return &((struct ring_chunk *)block.record)->entries[block.start % BERTH_BYTES / GRANULE_BYTES];
}

static uint32_t in_state(uint32_t entry, enum entry_state state)
{
    return (entry & ~(uint32_t)ENTRY_STATE) | state;
}

void chunk_watch(struct block block)
{
    store_relaxed(entry_of(block), in_state(load_relaxed(entry_of(block)), ENTRY_WATCHED));
}

/* The pages inside a long block may be protected, and the next owner must not inherit that. */
static void wipe(uintptr_t start, uintptr_t end)
{
    uintptr_t first = align_up(start, page_bytes), last = align_down(end, page_bytes);
    if (load_relaxed(&chunks_tampered_with) && first < last && pages_renew(first, last - first)) {
        memset((void *)start, 0, first - start);
        start = last;
    }
    memset((void *)start, 0, end - start);
}

bool chunk_free(struct block block)
{
    /* The claim keeps the chunk in its berth. If it has moved first, the entry is another block's.
     */
    struct ring_chunk *chunk = block.record;
    chunk_entry *place = entry_of(block);
    uint32_t entry = load_relaxed(place), claimed = in_state(entry, ENTRY_CLAIMED);
    if (!(entry & ENTRY_STATE) || entry == claimed ||
        !atomic_compare_exchange_strong(place, &entry, claimed))
        return false;
    if (atomic_load(&chunk->start) != align_down(block.start, BERTH_BYTES)) {
        atomic_compare_exchange_strong(place, &claimed, entry);
        return false;
    }
    wipe(block.start, block.start + block.size);
    atomic_compare_exchange_strong(place, &claimed, in_state(entry, ENTRY_DEAD));
    if (atomic_load(&chunk->abandoned))
        note_untidy(chunk, block.size);
    return true;
}
