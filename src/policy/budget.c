#include "policy/budget.h"

/* Of the room under a limit, we use this share: other processes may be counting on it too. Half of
 * that is the quarantine's, and the idle pages and the rings have a quarter each. */
enum { ROOM_SHARE = 2 };
#define PLENTY_BYTES ((size_t)1 << 48)

/* So much may be idle in the ordinary course of reuse. */
#define LEAST_IDLE_BYTES (1 * MIB)
#define MOST_RECYCLED_BYTES (64 * MIB)
enum { IDLE_SHARE = 16 };

/* A fault costs as much as ten scans of its page, so fresh memory comes in batches: short ones at
 * first, and huge pages once one is small beside the heap. */
#define SHORT_BATCH_BYTES (256 * KIB)
#define HUGE_BATCH_BYTES (2 * MIB)
enum { LIVE_PER_SHORT_BATCH = 2, LIVE_PER_HUGE_BATCH = 4 };

/* Rings stand in for quarantine, so each keeps to the share of the heap that `ratio` allows. */
#define LEAST_HEAP_PER_RING (32 * MIB)

/* A chunk ties up addresses beyond its pages, which counts where those are limited. */
#define ADDRESSES_PER_CHUNK (256 * MIB)
enum { MOST_ABANDONED_CHUNKS = 512, FEWEST_CHUNKS = 4, ADDRESSES_PER_RING_BYTE = 256 };

/* What all threads write to bounces between cores. So for every few that are busy, each keeps a
 * step more to itself before it reports, or goes back to the zone. */
#define STEP_BYTES (64 * KIB)
enum { MOST_STEPS = 16 };

static size_t batch_bytes(size_t live_bytes, size_t most)
{
    if (live_bytes >= LIVE_PER_HUGE_BATCH * HUGE_BATCH_BYTES && most >= HUGE_BATCH_BYTES)
        return HUGE_BATCH_BYTES;
    return live_bytes >= LIVE_PER_SHORT_BATCH * SHORT_BATCH_BYTES ? SHORT_BATCH_BYTES : 0;
}

/* The square-root rule again: a longer chunk moves less often, and a ring has a few. */
static size_t chunk_bytes(const struct lessons *lessons, size_t heap)
{
    enum { CHUNKS = 2 };
    size_t bytes_per_move = min_size(lessons->retired_per_us * COST_CHUNK_MOVED / NS_PER_US, MIB);
    size_t square = clamp_size(heap + lessons->fixed_bytes, LEAST_HEAP_PER_RING / 2, GIB) *
                    bytes_per_move * MEMORY_PER_TIME / CHUNKS;
    return (size_t)1 << floor_log2(square | 1) / 2;
}

struct shares policy_shares(const struct lessons *lessons, const struct facts *facts)
{
    size_t quarter = excess(facts->memory_bytes, facts->live_bytes) / ROOM_SHARE / 4;

    /* In whole steps, so that the shares seldom change. */
    size_t heap = align_down(facts->heap_bytes, HUGE_BATCH_BYTES);
    quarter = min_size(align_down(quarter, SHORT_BATCH_BYTES), PLENTY_BYTES);

    size_t chunks = min_size(facts->address_bytes / ADDRESSES_PER_CHUNK, MOST_ABANDONED_CHUNKS);
    size_t rings =
        max_size(heap, LEAST_HEAP_PER_RING * max_size(facts->processors, LEAST_PROCESSORS));
    rings = min_size(min_size(rings / facts->ratio, quarter),
                     chunks < FEWEST_CHUNKS ? 0 : facts->address_bytes / ADDRESSES_PER_RING_BYTE);
    size_t crowd = min_size(policy_busy_threads(lessons, facts) / FEW_THREADS, MOST_STEPS);
    crowd =
        min_size(crowd, quarter / policy_busy_threads(lessons, facts) / STEP_BYTES / MOST_STEPS);
    return (struct shares){
        .quarantine_bytes = 2 * quarter,
        .idle_bytes = min_size(max_size(LEAST_IDLE_BYTES, heap / IDLE_SHARE), quarter),
        .recycled_bytes = min_size(MOST_RECYCLED_BYTES, quarter),
        .batch_bytes = batch_bytes(facts->live_bytes, quarter),
        .ring_bytes = min_size(max_size(heap, LEAST_HEAP_PER_RING) / facts->ratio, rings),
        .all_rings_bytes = rings,
        .chunk_bytes = chunk_bytes(lessons, heap),
        .abandoned_chunks = chunks,
        .report_bytes = max_size(crowd, 1) * STEP_BYTES,
        .row_bytes = crowd * STEP_BYTES,
    };
}
