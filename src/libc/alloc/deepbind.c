/* A library that is opened with RTLD_DEEPBIND looks in its own dependencies first, and so would
 * find glibc's malloc. Before such a dlopen, we point glibc's symbol table at ours. */
#include "base/report.h"
#include "base/sys.h"
#include "libc/alloc/malloc.h"
#include "os/next.h"
#include "os/pages.h"
#include "process/startup.h"

#include <dlfcn.h>
#include <gnu/libc-version.h>
#include <link.h>
#include <pthread.h>
#include <string.h>
#include <sys/mman.h>

static const struct {
    const char *name;
    void *ours;
} family[] = {
    {"malloc", own_malloc},
    {"calloc", own_calloc},
    {"realloc", own_realloc},
    {"free", own_free},
    {"free_sized", own_free},
    {"free_aligned_sized", own_free},
    {"memalign", own_memalign},
    {"aligned_alloc", own_memalign},
    {"posix_memalign", own_posix_memalign},
    {"valloc", own_valloc},
    {"pvalloc", own_pvalloc},
    {"malloc_usable_size", own_malloc_usable_size},
};

static void *dynamic_entry(const struct link_map *object, ElfW(Sxword) tag)
{
    for (const ElfW(Dyn) *entry = object->l_ld; entry->d_tag != DT_NULL; entry++)
        if (entry->d_tag == tag) /* the loader has relocated it */
            return (void *)entry->d_un.d_ptr;
    return NULL;
}

struct segment_search {
    uintptr_t address;
    int protection;
};

static int find_protection(struct dl_phdr_info *module, size_t size, void *context)
{
    (void)size;
    struct segment_search *search = context;
    for (const ElfW(Phdr) *each = module->dlpi_phdr; each < module->dlpi_phdr + module->dlpi_phnum;
         each++)
        if (each->p_type == PT_LOAD &&
            search->address - module->dlpi_addr - each->p_vaddr < each->p_memsz)
            search->protection = PROT_READ | (each->p_flags & PF_X ? PROT_EXEC : 0) |
                                 (each->p_flags & PF_W ? PROT_WRITE : 0);
    return search->protection;
}

static bool redirect_family(void)
{
    Dl_info info;
    struct link_map *libc;
    if (!dladdr1(gnu_get_libc_version(), &info, (void **)&libc, RTLD_DL_LINKMAP))
        return false;

    /* Linkers put the names right after the symbols, whose count is recorded nowhere. */
    ElfW(Sym) *symbols = dynamic_entry(libc, DT_SYMTAB);
    const char *names = dynamic_entry(libc, DT_STRTAB);
    struct segment_search segment = {(uintptr_t)symbols, 0};
    if (!symbols || names <= (char *)symbols || !dl_iterate_phdr(find_protection, &segment))
        return false;
    uintptr_t first = align_down((uintptr_t)symbols, page_bytes);
    size_t size = align_up((uintptr_t)names, page_bytes) - first;
    if (sys(mprotect, first, size, segment.protection | PROT_WRITE) < 0)
        return false;

    size_t name_bytes = (size_t)dynamic_entry(libc, DT_STRSZ);
    for (ElfW(Sym) *symbol = symbols; (char *)(symbol + 1) <= names; symbol++) {
        bool defined = symbol->st_shndx && ELF64_ST_TYPE(symbol->st_info) == STT_FUNC &&
                       symbol->st_name < name_bytes;
        for (size_t i = 0; defined && i < COUNT(family); i++)
            if (!strcmp(names + symbol->st_name, family[i].name))
                symbol->st_value = (uintptr_t)family[i].ours - libc->l_addr;
    }
    sys(mprotect, first, size, segment.protection);
    return true;
}

static bool redirected;

static void redirect_once(void)
{
    redirected = redirect_family();
}

__attribute__((used)) void *choose_dlopen(const char *file, int mode)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    if ((mode & RTLD_DEEPBIND) && startup_unless_excluded() &&
        (role == ROLE_SERVING || malloc_is_ours())) {
        pthread_once(&once, redirect_once);
        if (!redirected)
            report("%s is opened with RTLD_DEEPBIND, and glibc's symbol table cannot be changed: "
                   "blocks must not pass between it and the rest of the program",
                   file ? file : "a library");
    }
    return NEXT(dlopen);
}

/* dlopen searches relative to its caller, who must therefore still be the one it returns to. */
ARCH_FORWARD_AFTER(dlopen, choose_dlopen);
