#include "own_pools.h"

#include <string.h>
#include <strings.h>

static bool lists_always_malloc(const char *value)
{
    return strcasestr(value, "always-malloc") || strcasestr(value, "always_malloc") ||
           !strcasecmp(value, "all");
}

static bool names_malloc(const char *value)
{
    return !strcmp(value, "malloc") || !strcmp(value, "malloc_debug");
}

/* PHP reads a number, and takes any other text for 0. */
static bool is_zero(const char *value)
{
    value += strspn(value, " \t+-");
    value += strspn(value, "0");
    return *value < '1' || *value > '9';
}

static bool is_anything(const char *value)
{
    (void)value;
    return true;
}

const struct own_pool own_pools[OWN_POOL_COUNT] = {
    {
        .name = "the GSlice of GLib before 2.76",
        .variable = "G_SLICE",
        .off = "always-malloc",
        .means_off = lists_always_malloc,
        .off_by_default = true,
        .library = "libglib-2.0.so",
    },
    {
        .name = "Python's pymalloc",
        .variable = "PYTHONMALLOC",
        .off = "malloc",
        .means_off = names_malloc,
        .refused_with = "_Py_DecRefShared", /* free threading */
        .symbols = {"Py_BytesMain", "Py_Main"},
    },
    {
        .name = "PHP's Zend heap",
        .variable = "USE_ZEND_ALLOC",
        .off = "0",
        .means_off = is_zero,
        /* Or nothing would enforce memory_limit, or free what a request leaves behind. */
        .companion = "USE_TRACKED_ALLOC",
        .symbols = {"zend_mm_startup"},
    },
    {
        .name = "libstdc++'s pool allocators",
        .variable = "GLIBCXX_FORCE_NEW",
        .off = "1",
        .means_off = is_anything,
        .symbols = {"_ZN9__gnu_cxx17__pool_alloc_base9_M_refillEm",
                    "_ZN9__gnu_cxx6__poolILb1EE16_M_reserve_blockEmm"},
    },
    {
        .name = "Tcl's allocator",
        .symbols = {"Tcl_MainEx", "Tk_MainEx"},
        .library = "libtcl",
    },
};
