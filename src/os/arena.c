#include "os/arena.h"

#include "os/pages.h"

#include <string.h>

/* Sizes go by cache lines up to here, and by powers of two beyond. */
#define FINE_BYTES (4 * KIB)
#define DISCARD_BYTES (256 * KIB)

struct arena heap_arena = {.lock = LOCK_OF_RANK(LOCK_ARENA), .region = REGION_HEAP_ARENA};
struct arena audit_arena = {.lock = LOCK_OF_RANK(LOCK_ARENA), .region = REGION_AUDIT_ARENA};

static size_t rounded(size_t size)
{
    return size <= FINE_BYTES ? align_up(size, CACHE_LINE) : (size_t)2 << floor_log2(size - 1);
}

static void **spare_list(struct arena *arena, size_t size)
{
    size_t fine_bins = FINE_BYTES / CACHE_LINE;
    return &arena->spare[size <= FINE_BYTES ? size / CACHE_LINE : fine_bins + floor_log2(size)];
}

/* What a trim has joined. Only its first page is resident. */
struct arena_run {
    struct arena_run *next;
    size_t size;
};

static void put_spare(struct arena *arena, void *memory, size_t size)
{
    void **list = spare_list(arena, size);
    *(void **)memory = *list;
    *list = memory;
}

static void put_scraps(struct arena *arena, uintptr_t start, size_t size)
{
    for (size_t piece; (piece = min_size(size, FINE_BYTES)); start += piece, size -= piece)
        put_spare(arena, (void *)start, piece);
}

static void *cut_from_runs(struct arena *arena, size_t size)
{
    for (struct arena_run *run; size < DISCARD_BYTES && (run = arena->runs);) {
        if (run->size > size) {
            run->size -= size;
            return (char *)run + run->size;
        }
        arena->runs = run->next;
        put_scraps(arena, (uintptr_t)run, run->size);
    }
    return NULL;
}

void *arena_allocate(struct arena *arena, size_t size)
{
    size = rounded(size);
    void **list = spare_list(arena, size);
    lock_acquire(&arena->lock);
    void *memory = *list;
    if (memory) {
        *list = *(void **)memory;
    } else if (!(memory = cut_from_runs(arena, size)) &&
               region_grow(arena->region, arena->used + size) &&
               (!arena->on_growth || arena->on_growth(arena->used + size))) {
        memory = (void *)(regions[arena->region].start + arena->used);
        arena->used += size;
    }
    lock_release(&arena->lock);
    return memory;
}

void *arena_allocate_zeroed(struct arena *arena, size_t size)
{
    void *memory = arena_allocate(arena, size);
    return memory ? memset(memory, 0, size) : NULL;
}

void arena_free(struct arena *arena, void *memory, size_t size)
{
    size = rounded(size);
    if (size >= DISCARD_BYTES) {
        uintptr_t first = align_up((uintptr_t)memory, page_bytes);
        pages_discard(first, align_down((uintptr_t)memory + size, page_bytes) - first);
    }
    lock_acquire(&arena->lock);
    put_spare(arena, memory, size);
    arena->freed_bytes += size;
    lock_release(&arena->lock);
}

void arena_take_spares(struct arena *arena,
                       void (*take)(uintptr_t start, size_t size, void *context), void *context)
{
    enum { FINE_BINS = FINE_BYTES / CACHE_LINE };
    void *lists[ARENA_BINS];
    lock_acquire(&arena->lock);
    memcpy(lists, arena->spare, sizeof lists);
    memset(arena->spare, 0, sizeof lists);
    struct arena_run *runs = arena->runs;
    arena->runs = NULL;
    arena->freed_bytes = 0;
    lock_release(&arena->lock);
    for (size_t bin = 0; bin < ARENA_BINS; bin++)
        for (void *each = lists[bin]; each; each = *(void **)each)
            take((uintptr_t)each,
                 bin <= FINE_BINS ? bin * CACHE_LINE : (size_t)1 << (bin - FINE_BINS), context);
    for (; runs; runs = runs->next)
        take((uintptr_t)runs, runs->size, context);
}

void arena_put_run(struct arena *arena, uintptr_t start, size_t size)
{
    uintptr_t first = align_up(start + sizeof(struct arena_run), page_bytes);
    size_t whole_pages = excess(align_down(start + size, page_bytes), first);
    if (whole_pages)
        pages_discard(first, whole_pages);
    lock_acquire(&arena->lock);
    if (whole_pages) {
        *(struct arena_run *)start = (struct arena_run){arena->runs, size};
        arena->runs = (struct arena_run *)start;
    } else {
        put_scraps(arena, start, size);
    }
    lock_release(&arena->lock);
}

bool arena_reserve(struct arena *arena, size_t size)
{
    lock_acquire(&arena->lock);
    bool reserved = region_grow(arena->region, arena->used + size);
    lock_release(&arena->lock);
    return reserved;
}

void *arena_grow(void *items, size_t item_bytes, size_t wanted, size_t *capacity)
{
    enum { FEWEST_ITEMS = 32 };
    size_t more = max_size(max_size(wanted, 2 * *capacity), FEWEST_ITEMS);
    void *grown = arena_allocate(&audit_arena, more * item_bytes);
    if (!grown)
        return items;
    if (items) {
        memcpy(grown, items, *capacity * item_bytes);
        arena_free(&audit_arena, items, *capacity * item_bytes);
    }
    *capacity = more;
    return grown;
}
