#include "symbols.h"

#include <stdlib.h>
#include <string.h>

#include "common/elf_file.h"
#include "common/support.h"

/* From the C++ runtime, whose header is not for C. */
char *__cxa_demangle(const char *name, char *buffer, size_t *length, int *status);

static const Dwfl_Callbacks callbacks = {.find_debuginfo = dwfl_standard_find_debuginfo};

const struct module *symbols_module(const struct symbols *symbols, uint64_t address)
{
    for (size_t i = 0; i < symbols->module_count; i++)
        if (address >= symbols->modules[i].start && address < symbols->modules[i].end)
            return &symbols->modules[i];
    return NULL;
}

void symbols_add_file(struct symbols *symbols, uint64_t start, const char *path)
{
    /* Several segments of a small file can share its first page. */
    const struct module *known = symbols_module(symbols, start);
    if (known && strcmp(known->path, path) == 0)
        return;
    struct module module = {.path = path, .start = start};
    struct elf_file elf;
    elf_open(&elf, path);
    for_each_segment (each, PT_LOAD, elf.segments, elf.segment_count) {
        if (!module.end)
            module.bias = start - (each->p_vaddr - each->p_offset);
        module.end = module.bias + each->p_vaddr + each->p_memsz;
    }
    elf_close(&elf);
    if (!module.end)
        return;
    unsetenv("DEBUGINFOD_URLS"); /* a program is waiting, so nothing is downloaded */
    module.session = dwfl_begin(&callbacks);
    module.file = module.session ? dwfl_report_elf(module.session, path, path, -1, 0, true) : NULL;
    *ARRAY_APPEND(symbols->modules, symbols->module_count) = module;
}

void symbols_close(struct symbols *symbols)
{
    for (size_t i = 0; i < symbols->site_count; i++) {
        struct call_site *site = &symbols->sites[i];
        for (size_t j = 0; j < site->line_count; j++) {
            free(site->lines[j].function);
            free(site->lines[j].file);
        }
        free(site->lines);
    }
    for (size_t i = 0; i < symbols->module_count; i++)
        dwfl_end(symbols->modules[i].session);
    free(symbols->sites);
    free(symbols->modules);
}

char *symbols_demangle(const char *name)
{
    char *bare = text_format("%.*s", (int)strcspn(name, "@"), name); /* without its version */
    char *plain = text_starts_with(bare, "_Z") ? __cxa_demangle(bare, NULL, NULL, &(int){0}) : NULL;
    if (!plain)
        return bare;
    free(bare);
    return plain;
}

const char *symbols_name_at(const struct module *module, uint64_t address, uint64_t *start)
{
    GElf_Sym symbol;
    GElf_Off offset;
    const char *name = module ? dwfl_module_addrinfo(module->file, address - module->bias, &offset,
                                                     &symbol, NULL, NULL, NULL)
                              : NULL;
    /* A symbol without a size is offered however far away it is. */
    if (!name || offset >= symbol.st_size)
        return NULL;
    *start = address - offset;
    return name;
}

/* A return address may belong to the next line, or the next function; the byte before does not. */
static const char *symbol_of(const struct call_site *site)
{
    return symbols_name_at(site->module, site->address - 1, &(uint64_t){0});
}

/* Beyond main are only glibc's frames, whose debugging information is slow to read. */
void symbols_want(struct symbols *symbols, const uint64_t *frames, size_t most)
{
    enum { MOST_BEYOND_MAIN = 3 };
    size_t depth = 0;
    while (depth < most && frames[depth])
        depth++;
    bool trivial = false;
    for (size_t i = 0; i < depth; i++) {
        struct call_site *site = ARRAY_APPEND(symbols->sites, symbols->site_count);
        *site = (struct call_site){.address = frames[i],
                                   .module = symbols_module(symbols, frames[i] - 1),
                                   .trivial = trivial};
        const char *name = depth - i == MOST_BEYOND_MAIN + 1 ? symbol_of(site) : NULL;
        trivial |= name && strcmp(name, "main") == 0;
    }
}

static int compare_sites(const void *left, const void *right)
{
    uint64_t a = ((const struct call_site *)left)->address;
    uint64_t b = ((const struct call_site *)right)->address;
    return (a > b) - (a < b);
}

const struct call_site *symbols_site(const struct symbols *symbols, uint64_t address)
{
    struct call_site key = {.address = address};
    return bsearch(&key, symbols->sites, symbols->site_count, sizeof key, compare_sites);
}

static void resolve(struct call_site *site)
{
    if (site->module && !site->trivial)
        site->lines = source_lines(site->module->file, site->address - 1 - site->module->bias,
                                   &site->line_count);
    if (!site->line_count)
        (void)ARRAY_APPEND(site->lines, site->line_count);
    /* For a static function of C++, only the symbol has the parameters. */
    const char *symbol = symbol_of(site);
    for (size_t i = 0; i < site->line_count; i++) {
        char *own = site->lines[i].function;
        const char *name = symbol && i == site->line_count - 1 ? symbol : own;
        site->lines[i].function = name ? symbols_demangle(name) : NULL;
        free(own);
    }
}

void symbols_resolve(struct symbols *symbols)
{
    struct call_site *sites = symbols->sites;
    if (!sites)
        return;
    qsort(sites, symbols->site_count, sizeof *sites, compare_sites);
    size_t count = 0;
    for (size_t i = 0; i < symbols->site_count; i++) {
        if (count == 0 || sites[i].address != sites[count - 1].address)
            sites[count++] = sites[i];
        else
            sites[count - 1].trivial &= sites[i].trivial;
    }
    symbols->site_count = count;
    for (size_t i = 0; i < count; i++)
        resolve(&sites[i]);
}

void symbols_drop_template_arguments(char *name)
{
    char *kept = name;
    int depth = 0;
    for (const char *at = name; *at;) {
        /* The name of an operator may have either bracket in it. */
        size_t length = text_starts_with(at, "operator")
                            ? strlen("operator") + strspn(at + strlen("operator"), "<>=-")
                            : 1;
        depth -= *at == '>' && depth;
        bool opens = *at == '<';
        if (!depth)
            kept = (char *)memmove(kept, at, length) + length;
        depth += opens;
        at += length;
    }
    *kept = '\0';
}

void symbols_shorten_names(struct symbols *symbols)
{
    enum { LONG_NAME = 80 };
    for (size_t i = 0; i < symbols->site_count; i++) {
        for (size_t j = 0; j < symbols->sites[i].line_count; j++) {
            char *name = symbols->sites[i].lines[j].function;
            if (name && strlen(name) > LONG_NAME)
                symbols_drop_template_arguments(name);
        }
    }
}
