#include "symbols.h"

#include <search.h>
#include <stdlib.h>
#include <string.h>

#include "common/elf_file.h"
#include "common/support.h"

/* From the C++ runtime, whose header is not for C. */
char *__cxa_demangle(const char *name, char *buffer, size_t *length, int *status);

static const Dwfl_Callbacks callbacks = {.find_debuginfo = dwfl_standard_find_debuginfo};

struct module_file {
    Dwfl *session;
    Dwfl_Module *module; /* at its link-time addresses; NULL if it cannot be read */
};

static Dwfl_Module *file_of(const struct symbols *symbols, const struct finding_module *module)
{
    return module ? symbols->files[module - symbols->finding->modules].module : NULL;
}

static char *demangle(const char *name)
{
    SCOPED char *bare =
        text_format("%.*s", (int)strcspn(name, "@"), name); /* without its version */
    char *plain = text_starts_with(bare, "_Z") ? __cxa_demangle(bare, NULL, NULL, &(int){0}) : NULL;
    return plain ? plain : text_format("%s", bare);
}

const char *symbols_name_at(const struct symbols *symbols, uint64_t address, uint64_t *offset)
{
    const struct finding_module *module = finding_module(symbols->finding, address);
    GElf_Sym symbol;
    GElf_Off distance;
    const char *name = module
                           ? dwfl_module_addrinfo(file_of(symbols, module), address - module->bias,
                                                  &distance, &symbol, NULL, NULL, NULL)
                           : NULL;
    /* A symbol without a size is offered however far away it is. */
    if (!name || distance >= symbol.st_size)
        return NULL;
    *offset = distance;
    return name;
}

const char *symbols_variable(struct symbols *symbols, uint64_t address, uint64_t *offset)
{
    const char *name = symbols_name_at(symbols, address, offset);
    free(symbols->variable);
    return symbols->variable = name ? demangle(name) : NULL;
}

/* A return address may belong to the next line, or the next function; the byte before does not. */
static const char *function_of(const struct symbols *symbols, uint64_t frame)
{
    return symbols_name_at(symbols, frame - 1, &(uint64_t){0});
}

/* There are only glibc's frames, whose debugging information is slow to read. */
static bool is_beyond_main(const struct symbols *symbols, const struct trace *trace, size_t frame)
{
    enum { MOST_BEYOND_MAIN = 3 };
    const char *name =
        trace->depth > MOST_BEYOND_MAIN && frame + MOST_BEYOND_MAIN >= trace->depth
            ? function_of(symbols, trace->frames[trace->depth - MOST_BEYOND_MAIN - 1])
            : NULL;
    return name && strcmp(name, "main") == 0;
}

static void resolve(const struct symbols *symbols, struct call_site *site)
{
    site->module = finding_module(symbols->finding, site->address - 1);
    if (site->module && !site->trivial)
        site->lines = source_lines(file_of(symbols, site->module),
                                   site->address - 1 - site->module->bias, &site->line_count);
    if (!site->line_count)
        (void)ARRAY_APPEND(site->lines, site->line_count);
    /* For a static function of C++, only the symbol has the parameters. */
    const char *symbol = function_of(symbols, site->address);
    for (size_t i = 0; i < site->line_count; i++) {
        SCOPED char *own = site->lines[i].function;
        const char *name = symbol && i == site->line_count - 1 ? symbol : own;
        site->lines[i].function = name ? demangle(name) : NULL;
    }
}

static int compare_sites(const void *left, const void *right)
{
    const struct call_site *a = left, *b = right;
    return a->address == b->address ? a->trivial - b->trivial : COMPARE(a->address, b->address);
}

const struct call_site *symbols_site(struct symbols *symbols, const struct trace *trace,
                                     size_t frame)
{
    enum { LONG_NAME = 80 };
    struct call_site key = {trace->frames[frame], .trivial = is_beyond_main(symbols, trace, frame)};
    struct call_site **site = needed(tsearch(&key, &symbols->sites, compare_sites));
    if (*site == &key) {
        resolve(symbols, &key);
        *site = memcpy(needed(malloc(sizeof key)), &key, sizeof key);
    }
    for (size_t i = 0; symbols->shortens && i < (*site)->line_count; i++)
        if ((*site)->lines[i].function && strlen((*site)->lines[i].function) > LONG_NAME)
            symbols_drop_template_arguments((*site)->lines[i].function);
    return *site;
}

static size_t name_frame(struct names *names, const struct trace *trace, size_t frame,
                         const struct source_line **lines)
{
    const struct call_site *site = symbols_site((struct symbols *)names, trace, frame);
    *lines = site->lines;
    return site->line_count;
}

static const char *name_variable(struct names *names, uint64_t address, uint64_t *offset)
{
    return symbols_variable((struct symbols *)names, address, offset);
}

static void complete(const struct finding *finding, struct finding_module *module,
                     const struct elf_file *elf)
{
    /* Several segments of a small file can share its first page. */
    const struct finding_module *known = finding_module(finding, module->start);
    if (known && strcmp(known->path, module->path) == 0)
        return;
    for_each_segment (each, PT_LOAD, elf->segments, elf->segment_count) {
        if (!module->end)
            module->bias = module->start - (each->p_vaddr - each->p_offset);
        module->end = module->bias + each->p_vaddr + each->p_memsz;
    }
}

struct symbols symbols_open(struct finding *finding)
{
    struct module_file *files = needed(calloc(finding->module_count + 1, sizeof *files));
    unsetenv("DEBUGINFOD_URLS"); /* a program is waiting, so nothing is downloaded */
    for (size_t i = 0; i < finding->module_count; i++) {
        const char *path = finding->modules[i].path;
        SCOPED_ELF struct elf_file elf = elf_open(path);
        if (elf.status == ELF_NATIVE && (files[i].session = dwfl_begin(&callbacks)))
            files[i].module = dwfl_report_elf(files[i].session, path, path, -1, 0, true);
        if (!finding->modules[i].end)
            complete(finding, &finding->modules[i], &elf);
    }
    return (struct symbols){{name_frame, name_variable}, finding, .files = files};
}

static void free_site(void *node)
{
    struct call_site *site = node;
    for (size_t i = 0; i < site->line_count; i++) {
        free(site->lines[i].function);
        free(site->lines[i].file);
    }
    free(site->lines);
    free(site);
}

void symbols_close(struct symbols *symbols)
{
    tdestroy(symbols->sites, free_site);
    for (size_t i = 0; i < symbols->finding->module_count; i++)
        dwfl_end(symbols->files[i].session);
    free(symbols->files);
    free(symbols->variable);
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
