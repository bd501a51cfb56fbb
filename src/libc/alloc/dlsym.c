/* A lookup in one library's handle, by version, or from a library that is loaded after us would go
 * past our malloc and find a second heap. Foreign-function interfaces look everything up that way.
 * Those lookups get our function instead, and all others go on to the loader untouched. */
#include "base/sys.h"
#include "libc/alloc/family.h"
#include "libc/alloc/other_allocators.h"
#include "os/sanitizer.h"
#include "process/startup.h"

#include <dlfcn.h>

/* NEXT would call dlsym. */
static void *loader_function(const char *name, void *_Atomic *known)
{
    if (!load_relaxed(known)) {
        struct link_map *definer = modules_find_definer(module_own()->l_next, name);
        store_relaxed(known, module_address_of(definer ? definer : family_glibc(), name));
    }
    return load_relaxed(known);
}

#define LOADER(function)                                             \
    ({                                                               \
        static void *_Atomic known;                                  \
        (__typeof__(&(function)))loader_function(#function, &known); \
    })

static void *replace(void *found, const void *handle, const char *name)
{
    const struct link_map *definer = module_around(found);
    if (!definer)
        return found;
    void *ours = family_find(name);
    if (ours && (handle == RTLD_NEXT || definer == family_glibc()))
        return ours;
    if (!other_allocator_is(definer) || !malloc_is_served())
        return found;
    ours = ours ? ours : module_address_of(module_own(), name);
    return ours ? ours : found;
}

static void *dlsym_replacing(void *handle, const char *name)
{
    return replace(LOADER(dlsym)(handle, name), handle, name);
}

static void *dlvsym_replacing(void *handle, const char *name, const char *version)
{
    return replace(LOADER(dlvsym)(handle, name, version), handle, name);
}

/* Such a caller wraps malloc, and its RTLD_NEXT leads to us, maybe through another wrapper. */
static bool precedes_us(const struct link_map *caller)
{
    const struct link_map *module = module_own();
    while (module && module != caller)
        module = module->l_prev;
    return module;
}

__attribute__((used)) void *choose_dlsym(void *handle, const char *name, void *unused,
                                         const void *caller)
{
    (void)unused;
    if (sanitizer.present)
        return sanitizer.dlsym;
    bool passes_us = handle == RTLD_NEXT ? family_find(name) && !precedes_us(module_around(caller))
                                         : handle != RTLD_DEFAULT &&
                                               (family_find(name) || other_allocator_has(name));
    return passes_us && startup_unless_excluded() ? dlsym_replacing : LOADER(dlsym);
}

__attribute__((used)) void *choose_dlvsym(void *handle, const char *name)
{
    (void)handle;
    if (sanitizer.present)
        return sanitizer.dlvsym;
    return family_find(name) && startup_unless_excluded() ? dlvsym_replacing : LOADER(dlvsym);
}

ARCH_FORWARD_AFTER(dlsym, choose_dlsym);
ARCH_FORWARD_AFTER(dlvsym, choose_dlvsym);
