#include "libc/alloc/firefox_entries.h"

#include "format/text.h"
#include "harden/checks.h"
#include "libc/alloc/block_calls.h"
#include "libc/alloc/family.h"
#include "libc/alloc/malloc.h"
#include "libc/alloc/malloc_extras.h"
#include "libc/alloc/operators.h"

#include <errno.h>
#include <string.h>

static void (*handle_lack_of_memory)(size_t size);

/* Firefox's "infallible" forms. Its handler crashes the process, with a report. */
static void *or_crash(void *block, size_t size)
{
    if (unlikely(!block))
        handle_lack_of_memory(size);
    return block;
}

/* Firefox counts on its allocator to round sizes up: it pads an IPC message to four bytes in place.
 * Our slots have that room anyway, but a canary must be kept out of it. */
ALWAYS_INLINE size_t rounded(size_t size)
{
    return unlikely(checks.on) && size < PTRDIFF_MAX ? align_up(size, sizeof(void *)) : size;
}

static inline void *adopted_malloc(size_t size)
{
    return allocate_inline(rounded(size));
}

static void *adopted_calloc(size_t count, size_t size)
{
    size_t total;
    return own_calloc(1, __builtin_mul_overflow(count, size, &total) ? SIZE_MAX : rounded(total));
}

static void *adopted_memalign(size_t alignment, size_t size)
{
    return own_memalign(alignment, rounded(size));
}

static int adopted_posix_memalign(void **block, size_t alignment, size_t size)
{
    return own_posix_memalign(block, alignment, rounded(size));
}

static void *adopted_valloc(size_t size)
{
    return own_valloc(rounded(size));
}

/* Firefox's realloc to size 0 gives a block. */
static void *adopted_realloc(void *block, size_t size)
{
    return own_realloc(block, rounded(max_size(size, 1)));
}

static char *adopted_strndup(const char *text, size_t most)
{
    size_t length = strnlen(text, most);
    char *copy = adopted_malloc(length + 1);
    if (copy)
        *(char *)mempcpy(copy, text, length) = '\0';
    return copy;
}

static char *adopted_strdup(const char *text)
{
    return adopted_strndup(text, PTRDIFF_MAX);
}

static void *infallible_malloc(size_t size)
{
    return or_crash(adopted_malloc(size), size);
}

static void *infallible_calloc(size_t count, size_t size)
{
    return or_crash(adopted_calloc(count, size), count * size);
}

static void *infallible_realloc(void *block, size_t size)
{
    return or_crash(adopted_realloc(block, size), size);
}

static void *infallible_memalign(size_t alignment, size_t size)
{
    void *block = adopted_memalign(alignment, size);
    return !block && errno == EINVAL ? NULL : or_crash(block, size);
}

static char *infallible_strndup(const char *text, size_t most)
{
    return or_crash(adopted_strndup(text, most), most);
}

static char *infallible_strdup(const char *text)
{
    return or_crash(adopted_strdup(text), 0);
}

static void *infallible_memdup(const void *bytes, size_t size)
{
    return memcpy(infallible_malloc(size), bytes, size);
}

static void *aligned_new_nothrow(size_t size, size_t alignment)
{
    return adopted_memalign(alignment, size);
}

static void *aligned_new(size_t size, size_t alignment)
{
    return infallible_memalign(alignment, size);
}

static void *in_arena_malloc(size_t arena, size_t size)
{
    (void)arena;
    return adopted_malloc(size);
}

static void *in_arena_calloc(size_t arena, size_t count, size_t size)
{
    (void)arena;
    return adopted_calloc(count, size);
}

static void *in_arena_realloc(size_t arena, void *block, size_t size)
{
    (void)arena;
    return adopted_realloc(block, size);
}

static void in_arena_free(size_t arena, void *block)
{
    (void)arena;
    own_free(block);
}

static void *in_arena_memalign(size_t arena, size_t alignment, size_t size)
{
    (void)arena;
    return adopted_memalign(alignment, size);
}

/* A build has some of these, and its compiler may have inlined the allocator into any. The calls
 * that make arenas, and jemalloc_*, are left alone. */
const struct firefox_entry firefox_entries[] = {
    {"malloc", adopted_malloc, WITH_SIZES},
    {"calloc", adopted_calloc, WITH_SIZES},
    {"realloc", adopted_realloc, AFTER_NULL},
    {"free", own_free, NO_BLOCK},
    {"memalign", adopted_memalign, WITH_SIZES},
    {"posix_memalign", adopted_posix_memalign, AFTER_PLACE},
    {"aligned_alloc", adopted_memalign, WITH_SIZES},
    {"valloc", adopted_valloc, WITH_SIZES},
    {"strdup", adopted_strdup, AFTER_TEXT},
    {"strndup", adopted_strndup, AFTER_TEXT},

    {"malloc_usable_size", own_malloc_usable_size, NO_BLOCK},
    {"moz_malloc_usable_size", own_malloc_usable_size, NO_BLOCK},
    {"moz_malloc_size_of", own_malloc_usable_size, NO_BLOCK},
    {"moz_malloc_enclosing_size_of", NULL, NO_BLOCK}, /* for about:memory, which then counts 0 */
    {"malloc_good_size", malloc_roomiest_size, NO_BLOCK},

    {"moz_xmalloc", infallible_malloc, WITH_SIZES},
    {"moz_xcalloc", infallible_calloc, WITH_SIZES},
    {"moz_xrealloc", infallible_realloc, AFTER_NULL},
    {"moz_xmemalign", infallible_memalign, WITH_SIZES},
    {"moz_xstrdup", infallible_strdup, AFTER_TEXT},
    {"moz_xstrndup", infallible_strndup, AFTER_TEXT},
    {"moz_xmemdup", infallible_memdup, AFTER_TEXT},

    {"moz_arena_malloc", in_arena_malloc, AFTER_NULL},
    {"moz_arena_calloc", in_arena_calloc, AFTER_NULL},
    {"moz_arena_realloc", in_arena_realloc, AFTER_TWO_NULLS},
    {"moz_arena_free", in_arena_free, NO_BLOCK},
    {"moz_arena_memalign", in_arena_memalign, AFTER_NULL},

#define OPERATORS(new, delete)                                                                \
    {new, infallible_malloc, WITH_SIZES}, {new "RKSt9nothrow_t", adopted_malloc, WITH_SIZES}, \
        {new "St11align_val_t", aligned_new, WITH_SIZES},                                     \
        {new "St11align_val_tRKSt9nothrow_t", aligned_new_nothrow, WITH_SIZES},               \
        {delete, own_free, NO_BLOCK}, {delete "m", own_free, NO_BLOCK},                       \
        {delete "RKSt9nothrow_t", own_free, NO_BLOCK},                                        \
        {delete "St11align_val_t", own_free, NO_BLOCK},                                       \
        {delete "mSt11align_val_t", own_free, NO_BLOCK},                                      \
    {                                                                                         \
        delete "St11align_val_tRKSt9nothrow_t", own_free, NO_BLOCK                            \
    }
    OPERATORS("_Znwm", "_ZdlPv"),
    OPERATORS("_Znam", "_ZdaPv"),
};

bool firefox_entries_init(const struct link_map *firefox)
{
    handle_lack_of_memory = module_address_of(firefox, "_Z19mozalloc_handle_oomm");
    return handle_lack_of_memory;
}

bool firefox_entry_is_unknown(const char *name)
{
    for (size_t i = 0; i < FIREFOX_ENTRY_COUNT; i++)
        if (!strcmp(name, firefox_entries[i].name))
            return false;
    return family_find(name) || operator_has_name(name) || text_starts_with(name, "moz_x") ||
           text_starts_with(name, "moz_arena_") || text_starts_with(name, "moz_malloc");
}
