#include "os/next.h"

#include "base/sys.h"
#include "os/modules.h"

#include <dlfcn.h>
#include <gnu/libc-version.h>

/* The linker marks the ends of the section. */
INTERNAL struct next_definition __start_markus_next[], __stop_markus_next[];

uintptr_t glibc_code_start, glibc_code_bytes;

static void *look_up(struct next_definition *definition)
{
    const char *name = definition->name;
    void *address = definition->version ? dlvsym(RTLD_NEXT, name, definition->version) : NULL;
    if (!address)
        address = dlsym(RTLD_NEXT, name);
    if (address)
        store_relaxed(&definition->address, address);
    else
        dlerror(); /* or the program would find our error there */
    return address;
}

void next_look_up_all(void)
{
    for (struct next_definition *each = __start_markus_next; each < __stop_markus_next; each++)
        look_up(each);
    struct segment glibc = segment_around((uintptr_t)NEXT(gnu_get_libc_version));
    glibc_code_start = glibc.start;
    glibc_code_bytes = glibc.bytes;
    store_relaxed(&clock_is_glibcs, next_is_glibc(clock_gettime));
}

static long fail_as_missing(void)
{
    errno = ENOSYS;
    return -1;
}

void *next_address_slow(struct next_definition *definition)
{
    if (!look_up(definition))
        store_relaxed(&definition->address, (void *)fail_as_missing);
    return load_relaxed(&definition->address);
}
