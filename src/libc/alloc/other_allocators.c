#include "libc/alloc/other_allocators.h"

#include "os/layout.h"

#include <dlfcn.h>
#include <string.h>

/* Not RTLD_NEXT: the library may have come with a plugin, outside the global scope. */
static COLD void *find_theirs(const char *name)
{
    const struct link_map *definer = modules_find_definer(module_own()->l_next, name);
    if (definer) /* it must outlive our pointer */
        dlopen(definer->l_name, RTLD_LAZY | RTLD_NOLOAD | RTLD_NODELETE);
    return module_address_of(definer, name);
}

void *their_address(struct their_function *function, const char *name)
{
    if (!load_acquire(&function->sought)) {
        store_relaxed(&function->address, find_theirs(name));
        store_release(&function->sought, true);
    }
    return load_relaxed(&function->address);
}

bool other_allocator_is(const struct link_map *module)
{
    return module_symbol(module, "mallctl") || module_symbol(module, "tc_version") ||
           module_symbol(module, "mi_version");
}

bool other_allocator_has(const char *name)
{
    return !strncmp(name, "tc_", 3) || !strncmp(name, "mi_", 3) || strstr(name, "allocx");
}

/* Only their types are needed. */
bool mi_is_in_heap_region(const void *address);
int MallocExtension_GetOwnership(const void *address);
size_t mi_usable_size(void *block), tc_malloc_size(void *block);
void mi_free(void *block), tc_free(void *block);

static enum { NOBODY, MIMALLOC, TCMALLOC } owner_of(const void *address)
{
    enum { TCMALLOC_OWNS = 1 };
    if (layout_overlaps_blocks((uintptr_t)address, 1))
        return NOBODY;
    __typeof__(&mi_is_in_heap_region) in_mimalloc = THEIRS(mi_is_in_heap_region);
    if (in_mimalloc && in_mimalloc(address))
        return MIMALLOC;
    __typeof__(&MallocExtension_GetOwnership) ownership = THEIRS(MallocExtension_GetOwnership);
    return ownership && ownership(address) == TCMALLOC_OWNS ? TCMALLOC : NOBODY;
}

size_t other_allocator_block_size(const void *address)
{
    int owner = owner_of(address);
    if (owner == NOBODY)
        return 0;
    return (owner == MIMALLOC ? THEIRS(mi_usable_size) : THEIRS(tc_malloc_size))((void *)address);
}

void other_allocator_free(void *address)
{
    int owner = owner_of(address);
    if (owner != NOBODY)
        (owner == MIMALLOC ? THEIRS(mi_free) : THEIRS(tc_free))(address);
}
