/* Memory for the allocator's own use. */
#ifndef MARKUS_OS_ARENA_H
#define MARKUS_OS_ARENA_H

#include "base/lock.h"
#include "os/layout.h"

enum { ARENA_BINS = 128 };

struct arena {
    struct lock lock; /* guards the rest */
    enum region_id region;
    size_t used;
    bool (*on_growth)(size_t used); /* may be NULL; returning false fails the allocation */
    void *spare[ARENA_BINS];
    struct arena_run *runs;
    _Atomic size_t freed_bytes; /* since arena_take_spares */
};

/* A thread may be stopped while it holds the heap's arena, so an audit has one of its own, which
 * is used only under LOCK_AUDIT or LOCK_REGISTRY. */
INTERNAL struct arena heap_arena, audit_arena;

/* Aligned to a cache line, with unspecified contents. NULL when out of memory. */
void *arena_allocate(struct arena *arena, size_t size);
void *arena_allocate_zeroed(struct arena *arena, size_t size);
void arena_free(struct arena *arena, void *memory, size_t size);

/* For a trim: takes all that is free, and puts back neighbours as one run without its pages. */
void arena_take_spares(struct arena *arena,
                       void (*take)(uintptr_t start, size_t size, void *context), void *context);
void arena_put_run(struct arena *arena, uintptr_t start, size_t size);

/* Maps `size` bytes ahead of need, so that they are there once address space has run out. */
bool arena_reserve(struct arena *arena, size_t size);

/* An array that grows in the audit's arena. It remembers having run out of memory, so that a
 * sequence of operations can be checked once, at its end. */
#define VECTOR(type)            \
    struct {                    \
        type *at;               \
        size_t count, capacity; \
        bool failed;            \
    }

#define vector_reserve(vector, wanted)                                                            \
    ((wanted) <= (vector)->capacity ||                                                            \
     ((vector)->at = arena_grow((vector)->at, sizeof *(vector)->at, wanted, &(vector)->capacity), \
      (wanted) <= (vector)->capacity) ||                                                          \
     ((vector)->failed = true, false))

#define vector_push(vector, ...)                                                            \
    (vector_reserve(vector, (vector)->count + 1)                                            \
         ? (void)((vector)->at[(vector)->count++] = (__typeof__(*(vector)->at))__VA_ARGS__) \
         : (void)0)

#define vector_clear(vector) ((vector)->count = 0, (vector)->failed = false)

#define for_each(item, vector)                                                         \
    for (__typeof__(*(vector)->at) *item = (vector)->at,                               \
                                   *item##_end = item ? item + (vector)->count : NULL; \
         item < item##_end; item++)

/* Returns `items` as it was if memory has run out. */
void *arena_grow(void *items, size_t item_bytes, size_t wanted, size_t *capacity);

#endif
