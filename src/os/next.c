#include "os/next.h"

#include "base/sys.h"

#include <dlfcn.h>
#include <gnu/libc-version.h>
#include <link.h>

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

static int find_glibc(struct dl_phdr_info *module, size_t size, void *inside)
{
    (void)size;
    for (const ElfW(Phdr) *each = module->dlpi_phdr; each < module->dlpi_phdr + module->dlpi_phnum;
         each++) {
        uintptr_t start = module->dlpi_addr + each->p_vaddr;
        if (each->p_type == PT_LOAD && (uintptr_t)inside - start < each->p_memsz) {
            glibc_code_start = start;
            glibc_code_bytes = each->p_memsz;
            return 1;
        }
    }
    return 0;
}

void next_look_up_all(void)
{
    for (struct next_definition *each = __start_markus_next; each < __stop_markus_next; each++)
        look_up(each);
    dl_iterate_phdr(find_glibc, NEXT(gnu_get_libc_version));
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
