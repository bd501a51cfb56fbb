/* The life of a block in the model: allocated, resized, freed while pointed to, and forgotten. */
#ifndef RECORDS_H
#define RECORDS_H

#include "places.h"

#include <dlfcn.h>
#include <malloc.h>
#include <markus.h>

/* Null under another allocator. */
static struct {
    __typeof__(markus_audit) *markus_audit;
    __typeof__(markus_block_state) *markus_block_state;
    __typeof__(markus_malloc_noscan) *markus_malloc_noscan;
    __typeof__(markus_add_root) *markus_add_root;
    void (*free_sized)(void *, size_t);
} library;
#define LOOK_UP(name) (library.name = (__typeof__(library.name))dlsym(RTLD_DEFAULT, #name))

struct record {
    _Atomic bool claimed; /* by the one thread that may use the rest */
    enum { EMPTY, LIVE, DANGLING } state;
    disguise block;
    size_t size;
    int fill;
    bool plain; /* its size is one that free_sized must accept */
    struct place place;
    const char *volatile why;
};

static struct record records[RECORDS];

/* The blocks that were forgotten last, which must all come back in the end. */
static _Atomic disguise forgotten[4096];
static _Atomic size_t forgotten_count;

static inline int number_of(const struct record *record)
{
    return (int)(record - records);
}

static inline void *allocate_aligned(size_t size, size_t *alignment)
{
    void *block = NULL;
    *alignment = (size_t)GRANULE << below(one_in(20) ? 14 : 6);
    switch (below(16)) {
    case 0:
        *alignment = PAGE;
        return one_in(2) ? valloc(size) : pvalloc(size);
    case 1 ... 5:
        return memalign(*alignment, size);
    case 6 ... 10:
        return aligned_alloc(*alignment, size);
    default:
        errno = posix_memalign(&block, *alignment, size);
        return block;
    }
}

static inline void *allocate_somehow(size_t size, bool *plain)
{
    size_t alignment = GRANULE, way = below(8);
    void *block;
    if (way == 0)
        block = allocate_aligned(size, &alignment);
    else if (way == 1)
        block = calloc(size, 1);
    else if (way == 2)
        block = one_in(2) ? realloc(opaque(NULL), size) : reallocarray(opaque(NULL), 1, size);
    else if (way == 3 && library.markus_malloc_noscan)
        block = library.markus_malloc_noscan(size);
    else
        block = malloc(size);
    if (!granted(block, "an allocation"))
        return NULL;
    check((uintptr_t)block % alignment == 0, "a block is not aligned to %zu", alignment);
    check(malloc_usable_size(block) >= size, "a block is smaller than %zu bytes", size);
    check(way != 1 || holds(block, size, 0), "calloc(%zu) is not zeroed", size);
    *plain = way != 0;
    return block;
}

static inline void check_contents(const void *block, size_t size, int fill)
{
    check(holds(block, size, fill), "seed %lu: a live block of %zu bytes lost its contents",
          settings.seed, size);
}

/* Short-lived blocks bring audits about, and take up whatever those release. */
static inline void churn_briefly(void)
{
    struct {
        void *block;
        size_t size;
    } made[4];
    bool plain;
    for (size_t i = 0; i < COUNT(made); i++) {
        made[i].size = random_size();
        if ((made[i].block = allocate_somehow(made[i].size, &plain))) {
            extents_admit(hide(made[i].block), made[i].size, 0, NULL);
            memset(made[i].block, (int)i + 1, made[i].size);
        }
    }
    for (size_t i = 0; i < COUNT(made); i++) {
        if (made[i].block)
            check_contents(made[i].block, made[i].size, (int)i + 1);
        free(made[i].block);
    }
    explicit_bzero(made, sizeof made);
}

/* To the start, the middle or just past the end, and sometimes with a tag. */
static inline void point_to(struct record *record, bool at_start)
{
    size_t offsets[] = {0, below(record->size + 1), record->size};
    uintptr_t tag = one_in(4) ? (uintptr_t)below(1 << 16) << 48 : 0;
    place_protect(record->place, PROT_READ | PROT_WRITE);
    record->place.base[record->place.index] =
        ((uintptr_t)reveal(record->block) + offsets[at_start ? 0 : below(COUNT(offsets))]) | tag;
    place_protect(record->place, PROT_READ);
}

static inline void adopt(struct record *record, void *block, size_t size)
{
    record->state = LIVE;
    record->why = "a live block";
    record->block = hide(block);
    record->size = size;
    record->fill = 1 + (int)below(255);
    extents_admit(record->block, size, number_of(record), &record->why);
    memset(block, record->fill, size);
    if (record->place.base)
        point_to(record, false);
}

/* Blocks from one site die at once, but for the last, which this returns. Each `site` is a depth of
 * the stack. */
static NOINLINE void *after_scratch(size_t site, size_t size, size_t count)
{
    void *room = opaque(__builtin_alloca(GRANULE * (site + 1)));
    for (;; count--) {
        void *block = malloc(size);
        if (!block || !count)
            return opaque(room) ? block : NULL;
        extents_admit(hide(block), size, 0, NULL);
        free(memset(block, 1, size));
    }
}

/* Each site serves for a while, and is trusted before one of its blocks first survives. */
static inline void *allocate_after_scratch(size_t *size, bool *plain)
{
    static __thread size_t calls;
    size_t site = calls / 8 % 512;
    *size = (size_t[]){1000, 3000, 9000, 40000}[site % 4];
    *plain = true;
    void *block = after_scratch(site, *size, (calls++ % 8 ? 16 * KIB : 12 * MIB) / *size);
    return granted(block, "malloc") ? block : NULL;
}

/* Some blocks have no visible pointer at all, and must survive none the less. */
static inline void create(struct record *record)
{
    size_t size = random_size();
    void *block = settings.scratch && one_in(4) ? allocate_after_scratch(&size, &record->plain)
                                                : allocate_somehow(size, &record->plain);
    if (!block)
        return;
    record->place = one_in(10) ? (struct place){0} : place_open(number_of(record), record->place);
    adopt(record, block, size);
}

static inline void note_dangling(struct record *record)
{
    record->state = DANGLING;
    record->why = dangling_from[record->place.kind];
}

static inline void forget(struct record *record)
{
    extents_forget(record->block);
    forgotten[forgotten_count++ % COUNT(forgotten)] = record->block;
    if (record->place.base)
        place_close(record->place);
    record->place.base = NULL;
    record->state = EMPTY;
}

static inline void release(struct record *record)
{
    check_contents(reveal(record->block), record->size, record->fill);
    tally.dangling += record->place.base != NULL;
    if (record->place.base)
        note_dangling(record);
    else
        forget(record);
    if (record->plain && library.free_sized && one_in(4))
        library.free_sized(reveal(record->block), record->size);
    else
        free(reveal(record->block));
}

static inline void resize(struct record *record)
{
    size_t size = 1 + (one_in(2) ? random_size() : below(record->size * 3 / 2 + 1) % (4 * MIB));
    record->plain = false;
    check_contents(reveal(record->block), record->size, record->fill);

    /* A tail that is cut off is a freed block of its own, to which nothing points. */
    if (size < record->size)
        extents_shorten(record->block, record->size = size);
    point_to(record, true);
    void *moved = realloc(reveal(record->block), size);
    if (!granted(moved, "realloc"))
        return;
    check_contents(moved, record->size, record->fill);
    if (hide(moved) != record->block && one_in(2)) {
        extents_admit(hide(moved), size, 0, NULL);
        free(moved);
        note_dangling(record);
        tally.dangling++;
    } else {
        extents_forget(record->block);
        adopt(record, moved, size);
    }
}

static inline void step(struct record *record)
{
    if (record->state == EMPTY) {
        create(record);
    } else if (record->place.base && one_in(record->state == LIVE ? 4 : 2)) {
        place_move(&record->place, number_of(record));
        if (record->state == DANGLING)
            note_dangling(record);
    } else if (record->state == LIVE) {
        (record->place.base && one_in(3) ? resize : release)(record);
    } else if (one_in(2)) {
        forget(record);
    }
}

#endif
