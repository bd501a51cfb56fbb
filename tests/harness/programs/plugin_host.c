/* Loads plugin.c, whose path follows the case's name. */
#include "victims.h"
#include <dlfcn.h>

static word *(*plugin_place)(int thread_local);
static void *(*plugin_realloc)(void *block, size_t size);
static void (*plugin_free)(void *block);

static void load(int flags)
{
    churn(50 * MIB);
    void *plugin = dlopen(case_argument, flags);
    check(plugin, "dlopen: %s", dlerror());
    plugin_place = dlsym(plugin, "plugin_place");
    plugin_realloc = dlsym(plugin, "plugin_realloc");
    plugin_free = dlsym(plugin, "plugin_free");
}

CASE(globals_hold_blocks)
{
    load(RTLD_NOW);
    expect_held_in(plugin_place(false));
}

CASE(thread_locals_hold_blocks)
{
    load(RTLD_NOW);
    expect_held_in(plugin_place(true));
}

static void exchange_blocks(void)
{
    for (size_t size = 1; size < 4 * MIB; size *= 3) {
        plugin_free(filled(size, 1));
        free(plugin_realloc(NULL, size));
        char *block = realloc(plugin_realloc(filled(size, 2), size * 2), size * 4);
        must(holds(block, size, 2));
        plugin_free(block);
    }
    word *place = plugin_place(false);
    for (size_t i = 0; i < VICTIMS; i++) {
        place[i] = (uintptr_t)plugin_realloc(NULL, victim_size(i));
        disguised[i] = place[i] ^ DISGUISE;
    }
    for (size_t i = 0; i < VICTIMS; i++)
        plugin_free((void *)place[i]);
    expect_no_reuse();
}

/* The plugin looks in its own dependencies first, and so finds glibc's malloc. */
CASE(deepbind)
{
    load(RTLD_NOW | RTLD_DEEPBIND);
    exchange_blocks();
}

CASE(lazy_deepbind)
{
    load(RTLD_LAZY | RTLD_DEEPBIND);
    exchange_blocks();
}

static void use_operators(void *plugin)
{
    check(plugin, "%s", dlerror());
    ((void (*)(void))dlsym(plugin, "plugin_use_operators"))();
}

/* These load cxx_plugin.cpp instead. */
CASE(cxx_local)
{
    use_operators(dlopen(case_argument, RTLD_NOW));
}

CASE(cxx_global_and_lazy)
{
    use_operators(dlopen(case_argument, RTLD_LAZY | RTLD_GLOBAL));
}

CASE(cxx_after_a_c_library)
{
    must(dlopen("libm.so.6", RTLD_NOW));
    use_operators(dlmopen(LM_ID_BASE, case_argument, RTLD_LAZY));
}
