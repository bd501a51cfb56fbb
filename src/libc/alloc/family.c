#include "libc/alloc/family.h"

#include "libc/alloc/malloc.h"
#include "libc/alloc/malloc_extras.h"
#include "process/startup.h"

#include <string.h>

const struct family_member family[] = {
    {"malloc", own_malloc},
    {"calloc", own_calloc},
    {"realloc", own_realloc},
    {"free", own_free},
    {"cfree", own_free},
    {"free_sized", own_free},
    {"free_aligned_sized", own_free},
    {"memalign", own_memalign},
    {"aligned_alloc", own_aligned_alloc},
    {"posix_memalign", own_posix_memalign},
    {"valloc", own_valloc},
    {"pvalloc", own_pvalloc},
    {"malloc_usable_size", own_malloc_usable_size},
    {"mallinfo", own_mallinfo},
    {"mallinfo2", own_mallinfo2},
    {"malloc_info", own_malloc_info},
    {"malloc_stats", own_malloc_stats},
    {"malloc_trim", own_malloc_trim},
    {"__libc_malloc", own_malloc},
    {"__libc_calloc", own_calloc},
    {"__libc_realloc", own_realloc},
    {"__libc_free", own_free},
    {"__libc_memalign", own_memalign},
    {"__libc_valloc", own_valloc},
    {"__libc_pvalloc", own_pvalloc},
    {NULL, NULL},
};

void *family_find(const char *name)
{
    const struct family_member *member = family;
    while (member->name && (member->name[0] != name[0] || strcmp(member->name, name) != 0))
        member++;
    return member->ours;
}

struct link_map *family_glibc(void)
{
    return modules_find_definer(modules_first(), "__libc_early_init");
}

bool malloc_is_served(void)
{
    return startup_unless_excluded() && (role == ROLE_SERVING || malloc_is_ours());
}
