/* Range sets agree with arrays of booleans, and own up when memory runs out. */
#include "os/ranges.h"
#include "unit.h"

#include <string.h>

enum { ROUNDS = 50000, UNIVERSE = 300, SETS = 3 };

/* Stand-ins for the arena, which let the address sanitizer see every vector. */
struct arena audit_arena;
static bool out_of_memory;

void *arena_grow(void *items, size_t item_bytes, size_t wanted, size_t *capacity)
{
    if (out_of_memory)
        return items;
    *capacity = wanted;
    return realloc(items, wanted * item_bytes);
}

void arena_free(struct arena *arena, void *memory, size_t size)
{
    (void)arena, (void)size;
    free(memory);
}

static struct pair {
    range_set set;
    bool members[UNIVERSE];
} pairs[SETS];

static struct range random_range(void)
{
    size_t start = below(UNIVERSE);
    return (struct range){start, min_size(UNIVERSE, start + below(below(10) ? 6 : 100))};
}

static void mark(struct pair *pair, struct range range, bool member)
{
    memset(pair->members + range.start, member, range.end - range.start);
}

static void combine_with(struct pair *pair, const struct pair *other)
{
    void (*ways[])(range_set *, const range_set *) = {ranges_copy, ranges_unite, ranges_intersect,
                                                      ranges_subtract};
    size_t way = below(COUNT(ways));
    ways[way](&pair->set, &other->set);
    for (size_t i = 0; i < UNIVERSE; i++) {
        bool a = pair->members[i], b = other->members[i];
        pair->members[i] = (bool[]){b, a || b, a && b, a && !b}[way];
    }
    expect(pair->set.failed || !other->set.failed);
}

static void change(struct pair *pair, const struct pair *other)
{
    struct range range = random_range();
    size_t choice = below(16);
    if (choice < 8) {
        ranges_add(&pair->set, range.start, range.end);
        mark(pair, range, true);
    } else if (choice < 14) {
        ranges_remove(&pair->set, range.start, range.end);
        mark(pair, range, false);
    } else if (choice == 14) {
        for (size_t pushes = below(8); pushes--; range = random_range()) {
            vector_push(&pair->set, {range.start, range.end});
            mark(pair, range, true);
        }
        ranges_normalise(&pair->set);
    } else {
        combine_with(pair, other);
    }
}

static void compare(const struct pair *pair)
{
    const range_set *set = &pair->set;
    size_t runs = 0, bytes = 0;
    for (size_t i = 0; i < UNIVERSE; i++) {
        expect(ranges_find(set, i) == runs);
        if (!pair->members[i])
            continue;
        bytes++;
        expect(runs < set->count);
        expect((set->at[runs].start == i) == (i == 0 || !pair->members[i - 1]));
        if (i + 1 == UNIVERSE || !pair->members[i + 1])
            expect(set->at[runs++].end == i + 1);
    }
    expect(set->count == runs && ranges_bytes(set) == bytes);

    struct range probe = random_range();
    bool overlaps = memchr(pair->members + probe.start, true, probe.end - probe.start);
    expect(probe.start == probe.end || ranges_overlap(set, probe.start, probe.end) == overlaps);
}

int main(void)
{
    size_t failures = 0;
    for (int round = 0; round < ROUNDS; round++) {
        size_t first = below(SETS);
        struct pair *pair = &pairs[first];
        out_of_memory = !below(100);
        change(pair, &pairs[(first + 1 + below(SETS - 1)) % SETS]);
        if (!pair->set.failed) {
            compare(pair);
        } else if (!below(10)) {
            failures++;
            ranges_release(&pair->set);
            mark(pair, (struct range){0, UNIVERSE}, false);
        }
    }
    expect(failures > 0);
    return 0;
}
