/* A program that links jemalloc, tcmalloc or mimalloc may mix its calls with malloc and free, which
 * are ours, so we serve those calls too. Statistics, tuning and mimalloc's separate heaps stay with
 * the library, and a block that came from there goes back there.
 *
 * All is written in terms of the public malloc family, because some programs call these functions
 * as soon as a weak reference finds them, whoever's malloc they have. */
#include "base/report.h"
#include "libc/alloc/block_calls.h"
#include "libc/alloc/family.h"
#include "libc/alloc/malloc_extras.h"
#include "libc/alloc/other_allocators.h"
#include "os/layout.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

static bool is_for_us(const void *block)
{
    return malloc_is_served() && (!block || layout_overlaps_blocks((uintptr_t)block, 1));
}

/* `block` is the one that the call is about, or NULL. */
#define SERVE(type, name, parameters, arguments, block, result)              \
    EXPORT type name parameters                                              \
    {                                                                        \
        __typeof__(&(name)) theirs = is_for_us(block) ? NULL : THEIRS(name); \
        return theirs ? theirs arguments : (result);                         \
    }

/* Calling the new handler and throwing are left to the library. */
#define SERVE_NEW(name, parameters, arguments, size, alignment)                  \
    EXPORT void *name parameters                                                 \
    {                                                                            \
        void *block = is_for_us(NULL) ? allocate(size, alignment, false) : NULL; \
        __typeof__(&(name)) theirs = block ? NULL : THEIRS(name);                \
        if (!block && !theirs && !(block = allocate(size, alignment, false)))    \
            return fail_without_library(#name);                                  \
        return block ? block : theirs arguments;                                 \
    }

static COLD void *fail_without_library(const char *name)
{
    if (!strstr(name, "nothrow"))
        report_fatal("%s failed, and there is no library to throw", name);
    return NULL;
}

static size_t times(size_t count, size_t size)
{
    size_t total;
    return __builtin_mul_overflow(count, size, &total) ? SIZE_MAX : total;
}

/* All that is usable is wiped, since a later resize wipes only what it adds. */
static void *wipe_from(void *block, size_t kept)
{
    if (block)
        memset((char *)block + kept, 0, excess(malloc_usable_size(block), kept));
    return block;
}

static void *allocate(size_t size, size_t alignment, bool zeroed)
{
    if (alignment <= GRANULE_BYTES)
        return zeroed ? calloc(1, size) : malloc(size);
    void *block = memalign(alignment, size);
    return zeroed ? wipe_from(block, 0) : block;
}

static void *move_to(void *moved, void *block, size_t size)
{
    if (moved && block) {
        memcpy(moved, block, min_size(size, malloc_usable_size(block)));
        free(block);
    }
    return moved;
}

/* Unlike realloc, this gives a block for size 0. */
static void *resize(void *block, size_t size, size_t alignment, bool zeroed)
{
    size_t old_size = malloc_usable_size(block);
    if (alignment <= GRANULE_BYTES)
        block = realloc(block, max_size(size, 1));
    else if (!block || (uintptr_t)block % alignment || !heap_size_suits(old_size + 1, size))
        block = move_to(memalign(alignment, size), block, size);
    return zeroed ? wipe_from(block, min_size(old_size, size)) : block;
}

static void *resize_or_free(void *block, size_t size)
{
    void *resized = resize(block, size, 0, false);
    if (!resized)
        free(block);
    return resized;
}

static int resize_in(void **place, size_t size)
{
    void *resized = resize(*place, size, 0, false);
    if (resized)
        *place = resized;
    return resized ? 0 : ENOMEM;
}

static void *if_it_holds(void *block, size_t size)
{
    return size <= malloc_usable_size(block) ? block : NULL;
}

/* The size may be anything from the one asked for to the usable one. */
static void free_with_size(void *block, size_t size)
{
    check_size(block, size, false);
    free(block);
}

static size_t roomiest(size_t size, size_t alignment)
{
    return malloc_is_served() ? malloc_roomiest_aligned_size(size, alignment) : size;
}

/* clang-format off */

/* jemalloc. Its flags also name a cache and an arena, which we do not have. */
#define ALIGNMENT(flags) ((size_t)1 << ((flags) & 0x3f))
#define ZEROED(flags) ((flags) & 0x40)
SERVE(void *, mallocx, (size_t size, int flags), (size, flags), NULL,
      allocate(size, ALIGNMENT(flags), ZEROED(flags)))
SERVE(void *, rallocx, (void *block, size_t size, int flags), (block, size, flags), block,
      resize(block, size, ALIGNMENT(flags), ZEROED(flags)))
SERVE(size_t, xallocx, (void *block, size_t size, size_t extra, int flags),
      (block, size, extra, flags), block, malloc_usable_size(block))
SERVE(size_t, sallocx, (void *block, int flags), (block, flags), block, malloc_usable_size(block))
SERVE(void, dallocx, (void *block, int flags), (block, flags), block, free(block))
SERVE(void, sdallocx, (void *block, size_t size, int flags), (block, size, flags), block,
      free_with_size(block, size))
SERVE(size_t, nallocx, (size_t size, int flags), (size, flags), NULL,
      size > PTRDIFF_MAX ? 0 : roomiest(size, ALIGNMENT(flags)))

/* The shapes that tcmalloc and mimalloc have under several names. A tag is std::nothrow. */
#define BY_SIZE(name, result) SERVE(void *, name, (size_t size), (size), NULL, result)
#define BY_TWO(name, a, b, result) SERVE(void *, name, (size_t a, size_t b), (a, b), NULL, result)
#define POSIX_MEMALIGN(name) \
    SERVE(int, name, (void **place, size_t alignment, size_t size), (place, alignment, size), \
          NULL, posix_memalign(place, alignment, size))
#define FREE(name) SERVE(void, name, (void *block), (block), block, free(block))
#define FREE_1(name) SERVE(void, name, (void *block, size_t a), (block, a), block, free(block))
#define FREE_2(name) \
    SERVE(void, name, (void *block, size_t a, void *tag), (block, a, tag), block, free(block))
#define FREE_SIZED(name) \
    SERVE(void, name, (void *block, size_t size), (block, size), block, free_with_size(block, size))
#define FREE_SIZED_ALIGNED(name) \
    SERVE(void, name, (void *block, size_t size, size_t alignment), (block, size, alignment), \
          block, free_with_size(block, size))
#define USABLE_SIZE(name) \
    SERVE(size_t, name, (void *block), (block), block, malloc_usable_size(block))
#define RESIZE(name, result) \
    SERVE(void *, name, (void *block, size_t size), (block, size), block, result)
#define RESIZE_2(name, a, b, result) \
    SERVE(void *, name, (void *block, size_t a, size_t b), (block, a, b), block, result)
#define NEW(name) SERVE_NEW(name, (size_t size), (size), size, 0)
#define NEW_ALIGNED(name) \
    SERVE_NEW(name, (size_t size, size_t alignment), (size, alignment), size, alignment)

/* tcmalloc. */
#define TC_OPERATORS(new, delete) \
    NEW(new) \
    NEW_ALIGNED(new##_aligned) \
    SERVE_NEW(new##_nothrow, (size_t size, void *tag), (size, tag), size, 0) \
    SERVE_NEW(new##_aligned_nothrow, (size_t size, size_t alignment, void *tag), \
              (size, alignment, tag), size, alignment) \
    FREE(delete) \
    FREE_1(delete##_aligned) \
    FREE_1(delete##_nothrow) \
    FREE_2(delete##_aligned_nothrow) \
    FREE_SIZED(delete##_sized) \
    FREE_SIZED_ALIGNED(delete##_sized_aligned)
TC_OPERATORS(tc_new, tc_delete)
TC_OPERATORS(tc_newarray, tc_deletearray)
BY_SIZE(tc_malloc, malloc(size))
BY_SIZE(tc_malloc_skip_new_handler, malloc(size))
BY_SIZE(tc_valloc, valloc(size))
BY_SIZE(tc_pvalloc, pvalloc(size))
BY_TWO(tc_calloc, count, size, calloc(count, size))
BY_TWO(tc_memalign, alignment, size, memalign(alignment, size))
POSIX_MEMALIGN(tc_posix_memalign)
RESIZE(tc_realloc, realloc(block, size))
FREE(tc_free)
FREE(tc_cfree)
FREE_SIZED(tc_free_sized)
USABLE_SIZE(tc_malloc_size)
USABLE_SIZE(MallocExtension_GetAllocatedSize)
SERVE(size_t, tc_nallocx, (size_t size, int flags), (size, flags), NULL,
      roomiest(size, ALIGNMENT(flags)))

/* mimalloc. */
BY_SIZE(mi_malloc, malloc(size))
BY_SIZE(mi_malloc_small, malloc(size))
BY_SIZE(mi_zalloc, calloc(1, size))
BY_SIZE(mi_zalloc_small, calloc(1, size))
BY_SIZE(mi_valloc, valloc(size))
BY_SIZE(mi_pvalloc, pvalloc(size))
BY_TWO(mi_calloc, count, size, calloc(count, size))
BY_TWO(mi_mallocn, count, size, malloc(times(count, size)))
BY_TWO(mi_memalign, alignment, size, memalign(alignment, size))
BY_TWO(mi_aligned_alloc, alignment, size, memalign(alignment, size))
BY_TWO(mi_malloc_aligned, size, alignment, memalign(alignment, size))
BY_TWO(mi_zalloc_aligned, size, alignment, allocate(size, alignment, true))
SERVE(void *, mi_calloc_aligned, (size_t count, size_t size, size_t alignment),
      (count, size, alignment), NULL, allocate(times(count, size), alignment, true))
POSIX_MEMALIGN(mi_posix_memalign)
SERVE(char *, mi_strdup, (const char *text), (text), NULL, text ? strdup(text) : NULL)
SERVE(char *, mi_strndup, (const char *text, size_t most), (text, most), NULL,
      text ? strndup(text, most) : NULL)
NEW(mi_new)
NEW(mi_new_nothrow)
NEW_ALIGNED(mi_new_aligned)
NEW_ALIGNED(mi_new_aligned_nothrow)
SERVE_NEW(mi_new_n, (size_t count, size_t size), (count, size), times(count, size), 0)
RESIZE(mi_realloc, resize(block, size, 0, false))
RESIZE(mi_reallocf, resize_or_free(block, size))
RESIZE(mi_rezalloc, resize(block, size, 0, true))
RESIZE(mi_expand, if_it_holds(block, size))
RESIZE(mi__expand, if_it_holds(block, size))
RESIZE(mi_new_realloc, move_to(mi_new(size), block, size))
RESIZE_2(mi_new_reallocn, count, size, move_to(mi_new_n(count, size), block, count * size))
RESIZE_2(mi_reallocn, count, size, resize(block, times(count, size), 0, false))
RESIZE_2(mi_reallocarray, count, size, resize(block, times(count, size), 0, false))
RESIZE_2(mi_recalloc, count, size, resize(block, times(count, size), 0, true))
RESIZE_2(mi_realloc_aligned, size, alignment, resize(block, size, alignment, false))
RESIZE_2(mi_rezalloc_aligned, size, alignment, resize(block, size, alignment, true))
#define RECALLOC_ALIGNED(name) \
    SERVE(void *, name, (void *block, size_t count, size_t size, size_t alignment), \
          (block, count, size, alignment), block, resize(block, times(count, size), alignment, true))
RECALLOC_ALIGNED(mi_recalloc_aligned)
RECALLOC_ALIGNED(mi_aligned_recalloc)
SERVE(int, mi_reallocarr, (void **place, size_t count, size_t size), (place, count, size),
      place ? *place : (void *)&place, resize_in(place, times(count, size)))
FREE(mi_free)
FREE(mi_cfree)
FREE_1(mi_free_aligned)
FREE_SIZED(mi_free_size)
FREE_SIZED_ALIGNED(mi_free_size_aligned)
USABLE_SIZE(mi_usable_size)
USABLE_SIZE(mi_malloc_size)
USABLE_SIZE(mi_malloc_usable_size)
SERVE(size_t, mi_good_size, (size_t size), (size), NULL, roomiest(size, 0))
SERVE(size_t, mi_malloc_good_size, (size_t size), (size), NULL, roomiest(size, 0))

/* A block of ours stays ours. Without a block, the heap that is named must make one. */
#define HEAP_RESIZE(name, result) \
    SERVE(void *, name, (void *heap, void *block, size_t size), (heap, block, size), \
          block ? block : heap, result)
#define HEAP_RESIZE_2(name, a, b, result) \
    SERVE(void *, name, (void *heap, void *block, size_t a, size_t b), (heap, block, a, b), \
          block ? block : heap, result)
HEAP_RESIZE(mi_heap_realloc, resize(block, size, 0, false))
HEAP_RESIZE(mi_heap_reallocf, resize_or_free(block, size))
HEAP_RESIZE(mi_heap_rezalloc, resize(block, size, 0, true))
HEAP_RESIZE_2(mi_heap_reallocn, count, size, resize(block, times(count, size), 0, false))
HEAP_RESIZE_2(mi_heap_recalloc, count, size, resize(block, times(count, size), 0, true))
HEAP_RESIZE_2(mi_heap_realloc_aligned, size, alignment, resize(block, size, alignment, false))
HEAP_RESIZE_2(mi_heap_rezalloc_aligned, size, alignment, resize(block, size, alignment, true))

/* clang-format on */
