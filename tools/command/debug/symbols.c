#include "symbols.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "child.h"
#include "support.h"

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
    elf_open(&module.elf, path);
    const Elf64_Phdr *first = elf_segment(&module.elf, PT_LOAD);
    if (!first) {
        elf_close(&module.elf);
        return;
    }
    module.bias = start - (first->p_vaddr - first->p_offset);
    for (size_t i = 0; i < module.elf.segment_count; i++) {
        const Elf64_Phdr *segment = &module.elf.segments[i];
        if (segment->p_type == PT_LOAD)
            module.end = module.bias + segment->p_vaddr + segment->p_memsz;
    }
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
        elf_close(&symbols->modules[i].elf);
    free(symbols->sites);
    free(symbols->modules);
}

char *symbols_demangle(const char *name)
{
    int status;
    char *plain = text_starts_with(name, "_Z")
                      ? child_capture((const char *[]){"c++filt", name, NULL}, "", &status)
                      : NULL;
    if (plain && *plain) {
        plain[strcspn(plain, "\n")] = '\0';
        return plain;
    }
    free(plain);
    return text_format("%s", name);
}

/* A return address may belong to the next line, or the next function; the byte before does not. */
static uint64_t call_address(const struct call_site *site)
{
    return site->address - site->module->bias - 1;
}

static const char *symbol_of(const struct call_site *site)
{
    uint64_t start;
    return site->module ? elf_symbol_at(&site->module->elf, call_address(site), &start) : NULL;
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

/* `place` is "FILE:LINE", perhaps with a remark in brackets; question marks stand for unknowns. */
static void add_line(struct call_site *site, const char *function, char *place)
{
    struct source_line line = {0};
    char *colon = strrchr(place, ':');
    if (colon) {
        *colon = '\0';
        line.line = strtoul(colon + 1, NULL, 10);
    }
    if (line.line && !(line.file = strstr(place, "/../") ? realpath(place, NULL) : NULL))
        line.file = text_format("%s", place);

    /* Without a line, addr2line offers the nearest symbol, however far away that is. */
    if ((line.line || symbol_of(site)) && strcmp(function, "??") != 0)
        line.function = text_format("%s", function);
    *ARRAY_APPEND(site->lines, site->line_count) = line;
}

/* For each address, either tool prints that address, then a function and a place for each level. */
static void read_answers(struct call_site *sites, size_t count, char *answers)
{
    size_t seen = 0;
    for (const char *line; (line = strsep(&answers, "\n")) && answers;) {
        if (text_starts_with(line, "0x"))
            seen++;
        else if (seen > count && seen <= 2 * count)
            add_line(&sites[seen - count - 1], line, strsep(&answers, "\n"));
    }
}

/* LLVM's comes first: for DWARF 5, that of binutils 2.40 puts a header's function in the wrong
 * file. Debian installs it under the name of its version. Returns NULL if there is none. */
static char *ask_any_tool(const char *path, const char *questions)
{
    enum { NEWEST_LLVM = 30, OLDEST_LLVM = 11 };
    static int version = NEWEST_LLVM + 1;
    int status = 0;
    for (; version >= OLDEST_LLVM; version--) {
        char *tool =
            text_format(version > NEWEST_LLVM ? "%s" : "%s-%d", "llvm-symbolizer", version);
        const char *command[] = {tool, "--output-style=GNU", "-a", "-i", "-e", path, NULL};
        char *answers = child_capture(command, questions, &status);
        free(tool);
        if (answers && !status)
            return answers;
        free(answers);
    }
    return child_capture((const char *[]){"addr2line", "-afiC", "-e", path, NULL}, questions,
                         &status);
}

/* `sites` are all in one module. */
static void ask_for_lines(struct call_site *sites, size_t count)
{
    static bool missing;
    bool trivial = true;
    for (size_t i = 0; i < count; i++)
        trivial &= sites[i].trivial;
    if (missing || trivial)
        return;
    char *questions;
    size_t size;
    FILE *list = open_memstream(&questions, &size);
    /* The list is asked twice, and the second answers count: at first, binutils gives a static C++
     * function that was inlined the name of its caller. */
    for (size_t i = 0; list && i < 2 * count; i++)
        fprintf(list, "0x%" PRIx64 "\n", call_address(&sites[i % count]));
    if (!list || fclose(list) != 0)
        fail("out of memory");

    char *answers = ask_any_tool(sites->module->path, questions);
    if (answers) {
        read_answers(sites, count, answers);
    } else {
        warning("cannot run llvm-symbolizer or addr2line (%s): install binutils or llvm to see "
                "files and lines",
                strerror(errno));
        missing = true;
    }
    free(answers);
    free(questions);
}

static void name_from_symbol_table(struct call_site *site)
{
    const char *name = symbol_of(site);
    ARRAY_APPEND(site->lines, site->line_count)->function = name ? symbols_demangle(name) : NULL;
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

    for (size_t first = 0, end = 0; first < count; first = end) {
        while (end < count && sites[end].module == sites[first].module)
            end++;
        if (sites[first].module)
            ask_for_lines(&sites[first], end - first);
    }
    for (size_t i = 0; i < count; i++)
        if (!sites[i].line_count)
            name_from_symbol_table(&sites[i]);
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
