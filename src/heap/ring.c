#include "heap/ring.h"

#include "heap/backing.h"
#include "heap/retire.h"
#include "os/arena.h"

/* A move costs the same for any length, so a chunk holds several of the longest blocks. Moves stall
 * other threads, so several rings are all long. */
#define LEAST_LENGTH (512 * KIB)
enum { BLOCKS_PER_CHUNK = 8, RINGS_FOR_FULL_LENGTH = 2 };

/* A chunk that has not been cut up again for so many turns is not needed, or has a survivor. */
enum { MOST_TURNS_WAITED = 16 };

/* A thread begins to learn after the first, and then watches one block in so many bytes. */
#define LEARNING_FROM_BYTES (1 * MIB)
#define WATCH_EVERY_BYTES (8 * KIB)

/* A ring opens if it could have served one share of a window, and closes below the other. */
#define WINDOW_BYTES (8 * MIB)
enum { OPENING_SHARE = 4, CLOSING_SHARE = 16 };

/* Each move earns one, and each chunk that is lost costs several. An input can choose lifetimes
 * and stacks, and so make new sites without end, so a ring that runs into debt takes a long rest.
 */
enum { MOST_CREDIT = 256, LOSS = 8, MOST_DEBT = 256 };
#define REST_BYTES (256 * MIB)

/* Vectors are faster on whole cache lines. */
#define LINED_UP_FROM_BYTES (32 * KIB)

static _Atomic size_t open_rings, all_chunk_bytes;

void ring_report(struct ring *ring)
{
    size_t used = load_acquire(&ring->used_bytes) - ring->reported_used;
    size_t freed = *(volatile size_t *)&ring->freed_bytes - ring->reported_freed;
    ring->reported_used += used;
    ring->reported_freed += freed;
    ring->clock += used;
    ring->served_in_window += used;
    if (used)
        add_relaxed(&usage.allocated, used);
    if (freed)
        add_relaxed(&usage.freed_unmapped, freed);
}

static void leave_present(struct ring *ring)
{
    ring_report(ring);
    if (ring->length) {
        store_relaxed(&ring->chunks[0]->used_bytes, load_relaxed(&ring->used_bytes));
        store_release(&ring->chunks[0]->cutting, NULL);
        ring->filled_in[0] = ring->turns;
    }
    ring->length = ring->fast_bytes = ring->reported_used = 0;
    store_relaxed(&ring->used_bytes, 0);
}

static void make_present(struct ring *ring, struct ring_chunk *chunk)
{
    for (size_t i = ring->count++; i; i--) {
        ring->chunks[i] = ring->chunks[i - 1];
        ring->filled_in[i] = ring->filled_in[i - 1];
    }
    ring->chunks[0] = chunk;
    store_release(&chunk->cutting, &ring->used_bytes);
    ring->start = load_relaxed(&chunk->start);
    ring->entries = chunk->entries;
    ring->length = chunk->length;
}

static struct ring_chunk *take_out(struct ring *ring, size_t index)
{
    struct ring_chunk *chunk = ring->chunks[index];
    for (ring->count--; index < ring->count; index++) {
        ring->chunks[index] = ring->chunks[index + 1];
        ring->filled_in[index] = ring->filled_in[index + 1];
    }
    return chunk;
}

/* With `blame`, a survivor has had long enough to die. */
static void give_up(struct ring *ring, struct ring_chunk *chunk, bool blame)
{
    add_relaxed(&all_chunk_bytes, -chunk->length);
    if (chunk_give_up(chunk, blame ? ring->lifetimes : NULL) && blame)
        ring->credit -= LOSS;
}

void ring_forget(struct ring *ring)
{
    ring->advice = NULL;
    ring->count = ring->length = ring->fast_bytes = ring->next_length = 0;
    ring->served_in_window = 0;
}

void ring_outlive_others(const struct ring *ring)
{
    size_t bytes = 0;
    for (size_t i = 0; i < ring->count; i++)
        bytes += ring->chunks[i]->length;
    store_relaxed(&all_chunk_bytes, bytes);
    store_relaxed(&open_rings, ring->advice != NULL);
    chunks_give_up_all_but(ring->chunks, ring->count);
}

void ring_close(struct ring *ring)
{
    leave_present(ring);
    while (ring->count)
        give_up(ring, take_out(ring, 0), false);
    if (ring->advice)
        add_relaxed(&open_rings, -1);
    ring_forget(ring);
}

void ring_thin(struct ring *ring)
{
    ring_report(ring);
    while (ring->count > (ring->length != 0))
        give_up(ring, take_out(ring, ring->count - 1), false);
    if (ring->length)
        chunk_thin(ring->chunks[0]);
}

static bool is_allowed(size_t length)
{
    return retire_is_allowed() && !load_relaxed(&chunks_tampered_with) &&
           load_relaxed(&allowance.ring_bytes) >= 2 * length;
}

static struct ring_chunk *move_newest_dead(struct ring *ring, bool moving)
{
    for (size_t i = 0; i < ring->count; i++) {
        if (!chunk_is_dead(ring->chunks[i]))
            continue;
        struct ring_chunk *chunk = take_out(ring, i);
        bool whole = !chunk->thinned && chunk->length == ring->next_length;
        if (!moving || !whole || !chunk_move(chunk)) {
            ring->credit += !moving ? 1 : whole ? -LOSS : 0;
            give_up(ring, chunk, false);
            return NULL;
        }
        ring->credit++;
        return chunk;
    }
    return NULL;
}

/* Where pages cannot move, dropping a huge one and taking another is nearly as cheap. Small ones
 * would cost more in faults than they save in audits. */
static struct ring_chunk *add_chunk(struct ring *ring, bool moving)
{
    size_t length = ring->next_length;
    if (ring->count == RING_CHUNKS ||
        (ring->count > 1 && (ring->count + 1) * length > load_relaxed(&allowance.ring_bytes)))
        give_up(ring, take_out(ring, ring->count - 1), true);
    bool allowed =
        add_relaxed(&all_chunk_bytes, length) + length <= load_relaxed(&allowance.all_rings_bytes);
    struct ring_chunk *chunk = allowed ? chunk_open(length, !moving) : NULL;
    if (!chunk)
        add_relaxed(&all_chunk_bytes, -length);
    return chunk;
}

static size_t length_for(size_t size, bool moving)
{
    size_t wanted = load_relaxed(&open_rings) >= RINGS_FOR_FULL_LENGTH
                        ? BERTH_BYTES
                        : max_size(load_relaxed(&allowance.chunk_bytes), size * BLOCKS_PER_CHUNK);
    wanted = max_size(min_size(wanted, load_relaxed(&allowance.ring_bytes) / 2), 2 * size);
    return moving ? (size_t)1 << floor_log2(clamp_size(wanted, LEAST_LENGTH, BERTH_BYTES))
                  : BERTH_BYTES;
}

/* Goes on to a chunk that has room for `size`, or closes the ring. */
static bool turn(struct ring *ring, size_t size)
{
    leave_present(ring);
    ring->turns++;
    ring->has_turned = true;
    bool moving = backing_can_move();
    ring->next_length = max_size(ring->next_length, length_for(size, moving));
    struct ring_chunk *chunk = NULL;
    if (is_allowed(ring->next_length) && ring->credit > -MOST_DEBT) {
        chunk = move_newest_dead(ring, moving);
        if (ring->count && ring->turns - ring->filled_in[ring->count - 1] > MOST_TURNS_WAITED)
            give_up(ring, take_out(ring, ring->count - 1), true);
        chunk = chunk ? chunk : add_chunk(ring, moving);
    }
    ring->credit = ring->credit < MOST_CREDIT ? ring->credit : MOST_CREDIT;
    if (chunk) {
        make_present(ring, chunk);
        return true;
    }
    ring->credit = 0;
    ring->rests_until = ring->clock + REST_BYTES;
    ring_close(ring);
    return false;
}

void *ring_cut(struct ring *ring, struct birthplace site, size_t size, size_t alignment)
{
    if (!ring->advice || !lifetimes_trust(ring->advice, site))
        return NULL;
    alignment = max_size(alignment, size >= LINED_UP_FROM_BYTES ? CACHE_LINE : GRANULE_BYTES);
    size_t used = load_relaxed(&ring->used_bytes), at = align_up(used, alignment);
    if (at + size > ring->length) {
        if (!turn(ring, size))
            return NULL;
        used = at = 0;
    }
    if (at > used) {
        store_relaxed(&ring->entries[used / GRANULE_BYTES], entry_make(at - used, ENTRY_GAP));
        ring->freed_bytes += at - used;
    }
    void *block = ring_cut_at(ring, at, size, site);
    if (at + size > ring->fast_bytes) {
        /* The fast path stops so often, so that counts are reported and blocks can be sampled. */
        ring->fast_bytes =
            min_size(at + size + load_relaxed(&allowance.report_bytes), ring->length);
        ring_report(ring);
        lifetimes_judge(ring->lifetimes, ring->clock);
    }
    return block;
}

static void open_or_close(struct ring *ring)
{
    if (!ring->advice && ring->served_in_window >= WINDOW_BYTES / OPENING_SHARE &&
        ring->clock >= ring->rests_until && is_allowed(LEAST_LENGTH)) {
        ring->advice = ring->lifetimes;
        add_relaxed(&open_rings, 1);
    }
    if (ring->clock < ring->window_ends)
        return;
    if (ring->advice && ring->served_in_window < WINDOW_BYTES / CLOSING_SHARE)
        ring_close(ring);
    ring->window_ends = ring->clock + WINDOW_BYTES;
    ring->served_in_window = 0;
}

bool ring_observe(struct ring *ring, struct birthplace site, uintptr_t block, size_t size)
{
    size_t bytes = ring->ordinary_bytes;
    if (bytes < WATCH_EVERY_BYTES)
        return false;
    ring->ordinary_bytes = 0;
    if (!ring->lifetimes && ring->clock >= LEARNING_FROM_BYTES && is_allowed(LEAST_LENGTH))
        ring->lifetimes = arena_allocate_zeroed(&heap_arena, sizeof *ring->lifetimes);
    if (!ring->lifetimes)
        return false;
    lifetimes_judge(ring->lifetimes, ring->clock);
    bool watched = lifetimes_watch(ring->lifetimes, site, block, size, ring->clock);
    ring->served_in_window += lifetimes_trust(ring->lifetimes, site) ? bytes : 0;
    open_or_close(ring);
    return watched;
}
