#include "source.h"

#include <dwarf.h>
#include <stdlib.h>
#include <string.h>

#include "common/support.h"

enum { MOST_LEVELS = 64, MOST_NESTING = 256 };

/* The function around an address, and then those that are inlined there, from the outside in. */
struct chain {
    Dwarf_Die levels[MOST_LEVELS];
    size_t count;
};

/* The linker leaves the functions that it has dropped at address 0. */
static bool has_code_at(Dwarf_Die *die, uint64_t address)
{
    Dwarf_Addr start = 1;
    dwarf_lowpc(die, &start);
    return start && dwarf_haspc(die, address) > 0;
}

/* dwarf_getscopes would miss a function that is defined within a namespace or another function. */
static bool descend(Dwarf_Die *parent, uint64_t address, struct chain *chain, int nesting)
{
    Dwarf_Die die;
    if (nesting == MOST_NESTING || dwarf_child(parent, &die) != 0)
        return false;
    do {
        int tag = dwarf_tag(&die);
        bool here = (tag == DW_TAG_subprogram || tag == DW_TAG_inlined_subroutine) &&
                    chain->count < MOST_LEVELS && has_code_at(&die, address);
        if (here)
            chain->levels[chain->count++] = die;
        if (descend(&die, address, chain, nesting + 1) || here)
            return true;
    } while (dwarf_siblingof(&die, &die) == 0);
    return false;
}

static bool find_in_unit(Dwarf_Die *unit, uint64_t address, struct chain *chain)
{
    uint8_t type = 0;
    Dwarf_Die split; /* from a .dwo file */
    dwarf_cu_info(unit->cu, NULL, &type, NULL, &split, NULL, NULL, NULL);
    return descend(type == DW_UT_skeleton && split.addr ? &split : unit, address, chain, 0);
}

/* clang writes no index of addresses, so without one each unit is asked. */
static bool find(Dwarf *dwarf, uint64_t address, Dwarf_Die *unit, struct chain *chain)
{
    bool found = dwarf_addrdie(dwarf, address, unit);
    if (found && find_in_unit(unit, address, chain))
        return true;
    Dwarf_Die other;
    for (Dwarf_CU *each = NULL; !dwarf_get_units(dwarf, each, &each, NULL, NULL, &other, NULL);) {
        if (dwarf_haspc(&other, address) <= 0)
            continue;
        *unit = other;
        found = true;
        if (find_in_unit(unit, address, chain))
            break;
    }
    return found;
}

static const char *text_of(Dwarf_Die *die, unsigned name)
{
    Dwarf_Attribute attribute;
    return dwarf_formstring(dwarf_attr_integrate(die, name, &attribute));
}

static Dwarf_Word number_of(Dwarf_Die *die, unsigned name)
{
    Dwarf_Attribute attribute;
    Dwarf_Word number = 0;
    dwarf_formudata(dwarf_attr(die, name, &attribute), &number);
    return number;
}

static char *function_of(Dwarf_Die *die)
{
    static const unsigned names[] = {DW_AT_linkage_name, DW_AT_MIPS_linkage_name, DW_AT_name};
    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (text_of(die, names[i]))
            return text_format("%s", text_of(die, names[i]));
    return NULL;
}

static struct source_line place(Dwarf_Die *unit, const char *file, unsigned long line)
{
    if (!file || !line)
        return (struct source_line){0};
    const char *folder = text_of(unit, DW_AT_comp_dir);
    char *path = *file == '/' || !folder || text_starts_with(file, folder)
                     ? text_format("%s", file)
                     : text_format("%s/%s", folder, file);
    char *real = *path == '/' && strstr(path, "/../") ? realpath(path, NULL) : NULL;
    if (real)
        free(path);
    return (struct source_line){.file = real ? real : path, .line = line};
}

static struct source_line place_of_call(Dwarf_Die *unit, Dwarf_Die *inlined)
{
    Dwarf_Files *files = NULL;
    dwarf_getsrcfiles(unit, &files, NULL);
    return place(unit, dwarf_filesrc(files, number_of(inlined, DW_AT_call_file), NULL, NULL),
                 number_of(inlined, DW_AT_call_line));
}

struct source_line *source_lines(Dwfl_Module *module, uint64_t address, size_t *count)
{
    Dwarf_Addr bias = 0;
    Dwarf *dwarf = dwfl_module_getdwarf(module, &bias);
    Dwarf_Die unit;
    struct chain chain = {.count = 0};
    struct source_line *lines = NULL;
    *count = 0;
    if (!dwarf || !find(dwarf, address - bias, &unit, &chain))
        return NULL;

    Dwarf_Line *row = dwarf_getsrc_die(&unit, address - bias);
    int line = 0;
    dwarf_lineno(row, &line);
    *ARRAY_APPEND(lines, *count) = place(&unit, dwarf_linesrc(row, NULL, NULL), (unsigned)line);
    for (size_t level = chain.count; level--;) {
        lines[*count - 1].function = function_of(&chain.levels[level]);
        if (level)
            *ARRAY_APPEND(lines, *count) = place_of_call(&unit, &chain.levels[level]);
    }
    return lines;
}
