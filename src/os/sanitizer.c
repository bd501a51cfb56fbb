#include "os/sanitizer.h"

#include "base/sys.h"
#include "os/modules.h"

#include <sys/mman.h>

struct sanitizer sanitizer;

INTERNAL const ElfW(Ehdr) __ehdr_start;

/* gcc's static runtimes export only the names that they take from libc. */
static bool has_runtime(const struct link_map *module)
{
    return module_symbol(module, "malloc") && !module_symbol(module, "__libc_early_init") &&
           (module_symbol(module, "__sanitizer_get_allocated_size") ||
            module_symbol(module, "pthread_join"));
}

static void *next_after(const struct link_map *module, const char *name)
{
    void *address = NULL;
    while (!address && (module = module->l_next))
        address = module_address_of(module, name);
    return address;
}

static bool is_interface(const char *name)
{
    const char *prefix = "markus_";
    while (*prefix && *prefix == *name++)
        prefix++;
    return !*prefix;
}

/* The symbols lie in the first segment, which holds nothing that is run or written. The loader
 * passes over one whose value is 0. */
static void withdraw_names(struct link_map *own)
{
    struct symbols all = module_symbols(own);
    size_t bytes = (uintptr_t)all.end - (uintptr_t)&__ehdr_start;
    if (sys(mprotect, &__ehdr_start, bytes, PROT_READ | PROT_WRITE) < 0)
        return;
    for (ElfW(Sym) *symbol = all.first; symbol < all.end; symbol++)
        if (!is_interface(all.names + symbol->st_name))
            symbol->st_value = 0;
    sys(mprotect, &__ehdr_start, bytes, PROT_READ);
}

static void nothing(void)
{
}

/* As the resolver of an indirect function, this runs once our other relocations are done. */
__attribute__((used)) static void (*look_for_sanitizer(void))(void)
{
    struct link_map *own = NULL;
    bool found = false;
    for (struct link_map *module = _r_debug.r_map; module; module = module->l_next) {
        if (module->l_ld == _DYNAMIC)
            own = module;
        else
            found = found || has_runtime(module);
    }
    if (!found || !own || !own->l_prev)
        return nothing;
    sanitizer = (struct sanitizer){true, next_after(own, "dlsym"), next_after(own, "dlvsym")};
    withdraw_names(own);

    /* A shared AddressSanitizer refuses to start unless it is the first library with a name. */
    static char no_name[1];
    own->l_name = no_name;
    return nothing;
}

static void after_look(void) __attribute__((ifunc("look_for_sanitizer")));
__attribute__((used, retain)) static void (*const needs_resolving)(void) = after_look;
