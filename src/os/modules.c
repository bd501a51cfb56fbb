#include "os/modules.h"

#include "base/sys.h"
#include "format/segments.h"

#include <dlfcn.h>
#include <sys/auxv.h>
#include <sys/mman.h>

struct gnu_hash {
    uint32_t bucket_count, first_hashed, filter_words, filter_shift;
    ElfW(Addr) filter[];
};

struct link_map *module_around(const void *address)
{
    Dl_info info;
    struct link_map *module;
    return address && dladdr1(address, &info, (void **)&module, RTLD_DL_LINKMAP) ? module : NULL;
}

struct link_map *module_own(void)
{
    static struct link_map *_Atomic own;
    if (!load_relaxed(&own))
        store_relaxed(&own, module_around((const void *)&own));
    return load_relaxed(&own);
}

struct link_map *modules_first(void)
{
    struct link_map *module = module_own();
    while (module->l_prev)
        module = module->l_prev;
    return module;
}

static void *table_of(const struct link_map *module, ElfW(Sxword) tag)
{
    for (const ElfW(Dyn) *entry = module->l_ld; entry && entry->d_tag != DT_NULL; entry++)
        if (entry->d_tag == tag) {
            /* The loader relocates the entry, unless it is read-only, as in the vDSO. */
            ElfW(Addr) address = entry->d_un.d_ptr;
            return (void *)(address < module->l_addr ? address + module->l_addr : address);
        }
    return NULL;
}

static const uint32_t *buckets_of(const struct gnu_hash *table)
{
    return (const uint32_t *)(table->filter + table->filter_words);
}

/* Each bucket starts a run of symbols. The lowest bit of a symbol's hash ends the run. */
static bool ends_run(const struct gnu_hash *table, size_t index)
{
    return buckets_of(table)[table->bucket_count + index - table->first_hashed] & 1;
}

static size_t count_symbols(const struct link_map *module)
{
    const struct gnu_hash *table = table_of(module, DT_GNU_HASH);
    if (!table) {
        const uint32_t *old_table = table_of(module, DT_HASH);
        return old_table ? old_table[1] : 0;
    }
    size_t last = 0;
    for (size_t i = table->bucket_count; i && !last; i--)
        last = buckets_of(table)[i - 1];
    if (!last)
        return table->first_hashed;
    while (!ends_run(table, last))
        last++;
    return last + 1;
}

struct symbols module_symbols(const struct link_map *module)
{
    ElfW(Sym) *first = table_of(module, DT_SYMTAB);
    return (struct symbols){first, first + count_symbols(module), table_of(module, DT_STRTAB)};
}

/* Not strcmp: see os/sanitizer.h. */
static bool names_match(const char *one, const char *other)
{
    while (*one && *one == *other)
        one++, other++;
    return *one == *other;
}

ElfW(Sym) * module_symbol(const struct link_map *module, const char *name)
{
    struct symbols all = module_symbols(module);
    const struct gnu_hash *table = table_of(module, DT_GNU_HASH);
    size_t index = 1;
    if (table) {
        uint32_t hash = 5381;
        for (const char *letter = name; *letter; letter++)
            hash = hash * 33 + (unsigned char)*letter;
        index = table->bucket_count ? buckets_of(table)[hash % table->bucket_count] : 0;
    }
    for (; index && all.first + index < all.end; index++) {
        ElfW(Sym) *symbol = all.first + index;
        if (symbol->st_shndx != SHN_UNDEF && names_match(all.names + symbol->st_name, name))
            return symbol;
        if (table && ends_run(table, index))
            break;
    }
    return NULL;
}

void *module_address_of(const struct link_map *module, const char *name)
{
    const ElfW(Sym) *symbol = module ? module_symbol(module, name) : NULL;
    if (!symbol)
        return NULL;
    void *address = (void *)(module->l_addr + symbol->st_value);
    bool resolver = ELF64_ST_TYPE(symbol->st_info) == STT_GNU_IFUNC;
    return resolver ? ((void *(*)(unsigned long))address)(getauxval(AT_HWCAP)) : address;
}

struct search {
    struct link_map *module;
    bool (*test)(const struct link_map *, const void *);
    const void *context;
};

/* dl_iterate_phdr serves only to hold the list still. */
static int search_list(struct dl_phdr_info *unused, size_t size, void *context)
{
    (void)unused, (void)size;
    struct search *search = context;
    while (search->module && !search->test(search->module, search->context))
        search->module = search->module->l_next;
    return true;
}

struct link_map *modules_find(struct link_map *first,
                              bool (*test)(const struct link_map *, const void *context),
                              const void *context)
{
    struct search search = {first, test, context};
    dl_iterate_phdr(search_list, &search);
    return search.module;
}

static bool defines(const struct link_map *module, const void *name)
{
    return module_symbol(module, name);
}

struct link_map *modules_find_definer(struct link_map *first, const char *name)
{
    return modules_find(first, defines, name);
}

/* The segment's start is the address that is sought, until it is found. */
static int take_if_around(struct dl_phdr_info *module, size_t size, void *result)
{
    (void)size;
    struct segment *found = result;
    for_each_segment (each, PT_LOAD, module->dlpi_phdr, module->dlpi_phnum)
        if (found->start - module->dlpi_addr - each->p_vaddr < each->p_memsz) {
            *found = (struct segment){module->dlpi_addr + each->p_vaddr, each->p_memsz,
                                      PROT_READ | (each->p_flags & PF_X ? PROT_EXEC : 0) |
                                          (each->p_flags & PF_W ? PROT_WRITE : 0)};
            return true;
        }
    return false;
}

struct segment segment_around(uintptr_t address)
{
    struct segment found = {.start = address};
    dl_iterate_phdr(take_if_around, &found);
    return found;
}

struct editing {
    struct link_map *module;
    void (*edit)(struct link_map *);
    bool done;
};

static int edit_if_here(struct dl_phdr_info *info, size_t info_size, void *context)
{
    struct editing *editing = context;
    struct symbols all = module_symbols(editing->module);
    struct segment segment = {.start = (uintptr_t)all.first};
    if (!take_if_around(info, info_size, &segment))
        return false;
    uintptr_t first = align_down((uintptr_t)all.first, getauxval(AT_PAGESZ));
    size_t size = (uintptr_t)all.end - first;
    editing->done = sys(mprotect, first, size, segment.protection | PROT_WRITE) == 0;
    if (editing->done) {
        editing->edit(editing->module);
        sys(mprotect, first, size, segment.protection);
    }
    return true;
}

bool module_edit_symbols(struct link_map *module, void (*edit)(struct link_map *))
{
    struct editing editing = {module, edit, false};
    dl_iterate_phdr(edit_if_here, &editing);
    return editing.done;
}
