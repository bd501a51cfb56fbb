#include "heap/row.h"

#include "base/options.h"
#include "heap/backing.h"
#include "heap/large.h"
#include "heap/shed.h"
#include "heap/size_class.h"
#include "os/arena.h"
#include "os/budget.h"
#include "os/guard.h"
#include "os/pages.h"

/* Up to here, looking through a block for what was written costs less than asking the kernel. */
#define SPARSE_ABOVE_BYTES (128 * KIB)

/* A sparse row is twice as long as the last if that died whole, and otherwise half as long. */
enum { SHORT_ROW = 2, FULL_ROW = 63 };
#define MOST_ROW_BYTES (32 * MIB)
_Static_assert(FULL_ROW < (int)ZONE_SPLITS, "a row is cut up under one hold of the lock");

/* Pages move only between rows that are alike, so blocks may be this much longer than is needed. */
enum { SLACK_SHARE = 16 };

/* The tags of addresses that have been a row's stay resident. */
enum { ADDRESSES_PER_TAG_BYTE = SMALLEST_PAGE_BYTES / sizeof(void *) };

struct row {
    struct extent *blocks[FULL_ROW];
    size_t block_bytes;   /* the last of a sparse row has the rest too */
    uintptr_t start, end; /* of a sparse row, which has page tables of its own; else 0 */
    unsigned count, handed_out;
    uint64_t dead;
    size_t longest_request;
    uint8_t head_pages;
};

/* A block often outlives the next one's birth, so the row before has until the present one is used
 * up. */
struct row_pair {
    struct row present, before;
};

bool rows_expect_sparse(size_t size)
{
    return size > SPARSE_ABOVE_BYTES && retire_expects_sparse(size) && option(unmap) &&
           retire_is_allowed() && !budget_is_tight() && budget_allows(ON_SEALED) &&
           budget_allows(ON_MOVES) && !load_relaxed(&heap_tampered_with) && backing_can_move();
}

static bool must_fault(size_t block_bytes)
{
    return block_bytes > option(unmap_min);
}

static bool is_dead(const struct row *row)
{
    return row->start && row->dead == ((uint64_t)1 << row->count) - 1;
}

/* Only a whole row gets a new mapping, which would part a single block from its neighbours. */
static void bury(struct extent *dead)
{
    enum disposal disposal = dead->disposal;
    if (disposal == DISPOSAL_GUARDED) {
        guard_seal_shut(dead->start, dead->size);
        dead->guard = GUARD_SEALED;
    } else {
        enum shedding done =
            shed(dead->start, dead->size, dead->piece_pages ? SHED_TABLES : SHED_PAGES);
        disposal = done == SHED_ADDRESSES ? DISPOSAL_UNMAPPED : DISPOSAL_DISCARDED;
    }
    usage_count_shed(0, 0, dead->size / ADDRESSES_PER_TAG_BYTE);
    large_leave_to_audits(dead, disposal);
}

/* Locks: the zone's. */
static struct extent *join(const struct row *row)
{
    struct extent *whole = row->blocks[0];
    for (unsigned i = 1; i < row->count; i++) {
        whole->epoch = (uint32_t)min_size(whole->epoch, row->blocks[i]->epoch);
        zone_absorb(&large_zone, whole, row->blocks[i]);
    }
    whole->asked_pages = 0;
    whole->piece_pages = (uint16_t)(row->block_bytes / page_bytes);
    return whole;
}

static void close_row(struct row *row)
{
    if (row->start) /* what is left of it stays a mapping of its own */
        budget_spend(ON_MOVES, 1);
    for (unsigned i = 0; i < row->handed_out; i++)
        if (row->dead >> i & 1)
            bury(row->blocks[i]);
    if (row->handed_out < row->count) {
        lock_acquire(&large_zone.lock);
        for (unsigned i = row->handed_out; i < row->count; i++)
            zone_put(&large_zone, row->blocks[i], row->start ? EXTENT_STALE : EXTENT_IDLE);
        lock_release(&large_zone.lock);
    }
    *row = (struct row){0};
}

/* Locks: the zone's. */
static void cut_up(struct row *row, struct extent *rest)
{
    while (rest) {
        row->blocks[row->count++] = rest;
        rest = rest->size >= 2 * row->block_bytes ? zone_split(&large_zone, rest, row->block_bytes)
                                                  : NULL;
    }
}

/* Locks: the zone's. */
static struct row lay_out(size_t block_bytes, size_t wanted)
{
    size_t most = align_down(min_size(FULL_ROW * block_bytes, MOST_ROW_BYTES), HUGE_PAGE_BYTES);
    size_t bytes = min_size(align_up(wanted * block_bytes, HUGE_PAGE_BYTES), most);
    struct extent *rest = backing_take_fresh(NULL, bytes, HUGE_PAGE_BYTES);
    struct row row = {.block_bytes = block_bytes};
    if (rest) {
        row.start = rest->start;
        row.end = rest->start + rest->size;
    }
    cut_up(&row, rest);
    return row;
}

/* Gives the new row the pages of an old one that has died, if the two are alike. */
static struct row succeed(struct row *old, size_t block_bytes)
{
    bool dead = is_dead(old);
    uintptr_t top = large_zone.start + load_relaxed(&large_zone.top);
    zone_lock(&large_zone);
    struct extent *whole = dead ? join(old) : NULL;
    struct row row =
        lay_out(block_bytes, max_size(dead ? 2 * old->count : old->count / 2, SHORT_ROW));
    lock_release(&large_zone.lock);
    if (row.end > top) /* so its tags are fresh pages */
        backing_make_room((row.end - row.start) / ADDRESSES_PER_TAG_BYTE, true);
    if (!dead)
        return row;
    if (row.block_bytes == old->block_bytes && row.count == old->count &&
        pages_move(old->start, row.start, whole->size) && must_fault(block_bytes) &&
        !guard_shut(row.start, whole->size, false) && !pages_renew(row.start, whole->size))
        row = (struct row){0}; /* and is never used */
    bury(whole);
    *old = (struct row){0};
    return row;
}

static void gather(struct row *row, size_t block_bytes)
{
    size_t wanted = min_size(load_relaxed(&allowance.row_bytes) / block_bytes, FULL_ROW);
    row->block_bytes = block_bytes;
    zone_lock(&large_zone);
    while (row->count < wanted &&
           (row->blocks[row->count] = zone_take(&large_zone, EXTENT_IDLE, block_bytes, 1)))
        row->count++;
    bool fresh = !row->count;
    if (fresh && wanted)
        cut_up(row, backing_take_fresh(NULL, wanted * block_bytes, 1));
    lock_release(&large_zone.lock);
    if (fresh)
        backing_make_room(row->count * block_bytes, true);
}

static void renew(struct row_pair *pair, size_t size, bool sparse)
{
    size_t block_bytes = max_size(size, pair->present.longest_request),
           last = pair->present.block_bytes;
    if (block_bytes < last && block_bytes > last - last / SLACK_SHARE)
        block_bytes = last;
    if (must_fault(block_bytes) != must_fault(size))
        block_bytes = size;
    struct row next = {0};
    if (sparse)
        next = succeed(is_dead(&pair->present) ? &pair->present : &pair->before, block_bytes);
    if (pair->present.start && pair->present.handed_out == pair->present.count) {
        close_row(&pair->before);
        pair->before = pair->present;
    } else {
        close_row(&pair->present);
    }
    if (!sparse)
        gather(&next, block_bytes);
    pair->present = next;
}

struct extent *rows_take(struct rows *rows, size_t size, bool zeroed, bool *has_turned)
{
    bool sparse = rows_expect_sparse(size);
    if (!sparse && size > load_relaxed(&allowance.row_bytes) / 2)
        return NULL;
    struct row_pair **pair = &rows->of_length[half_doublings(size) - SHORTEST_ROW];
    if (!*pair && !(*pair = arena_allocate_zeroed(&heap_arena, sizeof **pair)))
        return NULL;
    struct row *row = &(*pair)->present;
    if (row->handed_out == row->count || row->block_bytes < size || sparse != (row->start != 0) ||
        must_fault(row->block_bytes) != must_fault(size)) {
        renew(*pair, size, sparse);
        *has_turned |= sparse;
    }
    row->longest_request = max_size(row->longest_request, size);
    if (!row->count)
        return NULL;
    struct extent *block = row->blocks[row->handed_out++];
    large_hand_out(block, !sparse, zeroed);
    block->asked_pages = (uint16_t)(size / page_bytes);
    return block;
}

/* The block may be a later one at the same place, which is as good. */
static bool keep_in(struct row *row, struct extent *block)
{
    if (block->start - row->start >= row->end - row->start)
        return false;
    size_t index = (block->start - row->start) / row->block_bytes;
    uintptr_t start = row->start + index * row->block_bytes;
    uintptr_t end = index + 1 == row->count ? row->end : start + row->block_bytes;
    bool shut = must_fault(row->block_bytes);
    if (index >= row->handed_out || block->start != start || block->size != end - start ||
        !block->asked_pages || must_fault(block->asked_pages * page_bytes) != shut ||
        block->resident || block->disposal != DISPOSAL_RESIDENT ||
        !retire_all_but_head(block, &row->head_pages))
        return false;
    block->disposal = shut ? DISPOSAL_GUARDED : DISPOSAL_RESIDENT; /* see survey_drop_shut */
    if (shut && !guard_shut(block->start, block->size, true)) {
        block->disposal = DISPOSAL_RESIDENT;
        return false;
    }
    row->blocks[index] = block;
    row->dead |= (uint64_t)1 << index;
    usage_count_freed_bare(block->size);
    return true;
}

bool rows_keep(struct rows *rows, struct extent *block)
{
    /* The last block of a row may be up to twice as long as the others. */
    for (size_t shorter = 0; shorter <= 2; shorter++) {
        size_t length = half_doublings(block->size) - SHORTEST_ROW - shorter;
        struct row_pair *pair = length < ROW_LENGTHS ? rows->of_length[length] : NULL;
        if (pair && (keep_in(&pair->present, block) || keep_in(&pair->before, block)))
            return true;
    }
    return false;
}

void rows_close(struct rows *rows)
{
    for (size_t length = 0; length < ROW_LENGTHS; length++)
        if (rows->of_length[length]) {
            close_row(&rows->of_length[length]->present);
            close_row(&rows->of_length[length]->before);
        }
}
