#include "os/ranges.h"

#include <string.h>

const char ranges_out_of_memory[] = "there is no memory left for the audit's own use";

size_t ranges_find(const range_set *set, uintptr_t address)
{
    size_t low = 0, high = set->count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (set->at[middle].end > address)
            high = middle;
        else
            low = middle + 1;
    }
    return low;
}

bool ranges_overlap(const range_set *set, uintptr_t start, uintptr_t end)
{
    size_t first = ranges_find(set, start);
    return first < set->count && set->at[first].start < end;
}

size_t ranges_bytes(const range_set *set)
{
    size_t bytes = 0;
    for_each (range, set)
        bytes += range->end - range->start;
    return bytes;
}

/* Puts `count` pieces in the place of the ranges from `first` up to `beyond`. */
static void splice(range_set *set, size_t first, size_t beyond, const struct range *pieces,
                   size_t count)
{
    size_t total = set->count - (beyond - first) + count;
    if (!vector_reserve(set, total))
        return;
    memmove(set->at + first + count, set->at + beyond, (set->count - beyond) * sizeof *set->at);
    memcpy(set->at + first, pieces, count * sizeof *pieces);
    set->count = total;
}

void ranges_add(range_set *set, uintptr_t start, uintptr_t end)
{
    if (start >= end)
        return;
    struct range *last = set->count ? &set->at[set->count - 1] : NULL;
    if (!last || start > last->end) {
        vector_push(set, {start, end});
        return;
    }
    if (start >= last->start) {
        last->end = max_size(last->end, end);
        return;
    }
    size_t first = start ? ranges_find(set, start - 1) : 0, beyond = first;
    for (; beyond < set->count && set->at[beyond].start <= end; beyond++) {
        start = min_size(start, set->at[beyond].start);
        end = max_size(end, set->at[beyond].end);
    }
    splice(set, first, beyond, &(struct range){start, end}, 1);
}

void ranges_remove(range_set *set, uintptr_t start, uintptr_t end)
{
    size_t first = ranges_find(set, start), beyond = first, count = 0;
    while (beyond < set->count && set->at[beyond].start < end)
        beyond++;
    if (first == beyond || start >= end)
        return;
    struct range rest[2];
    if (set->at[first].start < start)
        rest[count++] = (struct range){set->at[first].start, start};
    if (set->at[beyond - 1].end > end)
        rest[count++] = (struct range){end, set->at[beyond - 1].end};
    splice(set, first, beyond, rest, count);
}

void ranges_normalise(range_set *set)
{
    sort_by_address(set->at, set->count, sizeof *set->at);
    size_t count = set->count;
    set->count = 0;
    for (size_t i = 0; i < count; i++)
        ranges_add(set, set->at[i].start, set->at[i].end);
}

void ranges_release(range_set *set)
{
    if (set->at)
        arena_free(&audit_arena, set->at, set->capacity * sizeof *set->at);
    *set = (range_set){0};
}

void ranges_copy(range_set *set, const range_set *other)
{
    set->count = 0;
    set->failed = other->failed;
    if (other->count)
        splice(set, 0, 0, other->at, other->count);
}

/* The next address after `at` where membership changes, and whether `at` is a member. */
static uintptr_t next_edge(const range_set *set, size_t *position, uintptr_t at, bool *inside)
{
    while (*position < set->count && set->at[*position].end <= at)
        ++*position;
    *inside = *position < set->count && set->at[*position].start <= at;
    if (*position == set->count)
        return UINTPTR_MAX;
    return *inside ? set->at[*position].end : set->at[*position].start;
}

enum { IN_FIRST = 1 << 1, IN_SECOND = 1 << 2, IN_BOTH = 1 << 3 };

static void combine(range_set *set, const range_set *other, unsigned kept)
{
    range_set result = {.failed = set->failed || other->failed};
    size_t here = 0, there = 0;
    for (uintptr_t at = 0, edge; at != UINTPTR_MAX; at = edge) {
        bool in_first, in_second;
        edge = min_size(next_edge(set, &here, at, &in_first),
                        next_edge(other, &there, at, &in_second));
        if (kept >> (in_first + 2 * in_second) & 1)
            ranges_add(&result, at, edge);
    }
    ranges_release(set);
    *set = result;
}

void ranges_unite(range_set *set, const range_set *other)
{
    if (other->count || other->failed)
        combine(set, other, IN_FIRST | IN_SECOND | IN_BOTH);
}

void ranges_intersect(range_set *set, const range_set *other)
{
    combine(set, other, IN_BOTH);
}

void ranges_subtract(range_set *set, const range_set *other)
{
    if (other->count || other->failed)
        combine(set, other, IN_FIRST);
}

typedef uintptr_t __attribute__((may_alias)) item_word;

static void swap_items(item_word *a, item_word *b, size_t words)
{
    for (size_t i = 0; i < words; i++) {
        uintptr_t word = a[i];
        a[i] = b[i];
        b[i] = word;
    }
}

static void sift_down(item_word *items, size_t words, size_t parent, size_t count)
{
    for (size_t child; (child = 2 * parent + 1) < count; parent = child) {
        if (child + 1 < count && items[(child + 1) * words] > items[child * words])
            child++;
        if (items[parent * words] >= items[child * words])
            return;
        swap_items(&items[parent * words], &items[child * words], words);
    }
}

void sort_by_address(void *items, size_t count, size_t item_bytes)
{
    size_t words = item_bytes / sizeof(item_word);
    for (size_t parent = count / 2; parent--;)
        sift_down(items, words, parent, count);
    while (count > 1) {
        count--;
        swap_items(items, (item_word *)items + count * words, words);
        sift_down(items, words, 0, count);
    }
}
