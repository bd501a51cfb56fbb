#include "section.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "common/support.h"

/* A few groups are all shown in full. Of more, there is an overview that fits on a screen. */
enum { FEW_GROUPS = 6, LISTED_OF_MANY = 48, MOST_ROWS = 12, SHOWN_OF_MANY = 3 };
enum { MOST_OWN_LEVELS = 8, HOLDER_WIDTH = 36 };

#define KIND "dangling"

static bool is_suppressed(const struct section *section, const struct group *group,
                          const struct suppressions *suppressions)
{
    const struct held_block *block = &group->example;
    const struct stack *stacks[] = {&block->allocated, &block->freed, &block->holder_allocated};
    char *variable = group->variable ? symbols_demangle(group->variable) : NULL;
    bool suppressed = suppressions_match(suppressions, KIND, variable, FIT_PART);
    if (group->module)
        suppressed |=
            suppressions_match(suppressions, KIND, path_name(group->module->path), FIT_PART);
    for (size_t i = 0; i < COUNT_OF(stacks); i++)
        suppressed |= suppressions_match_frames(suppressions, KIND, &section->symbols,
                                                stacks[i]->frames, DANGLING_FRAMES_MAX, FIT_PART);
    free(variable);
    return suppressed;
}

static void resolve(struct section *section, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        const struct held_block *block = &section->groups[i].example;
        symbols_want(&section->symbols, block->allocated.frames, DANGLING_FRAMES_MAX);
        symbols_want(&section->symbols, block->freed.frames, DANGLING_FRAMES_MAX);
        symbols_want(&section->symbols, block->holder_allocated.frames, DANGLING_FRAMES_MAX);
    }
    symbols_resolve(&section->symbols);
}

static size_t at_most(size_t count, size_t most)
{
    return most && most < count ? most : count;
}

struct section section_open(const struct record *record, const struct report_style *style)
{
    struct section section = {.record = record};
    size_t found, count = 0;
    for (size_t i = 0; i < record->file_count; i++)
        symbols_add_file(&section.symbols, record->files[i].start, record->files[i].path);
    section.groups = groups_make(record, &section.symbols, &found);
    bool filtered = style->suppressions.count;
    if (filtered)
        resolve(&section, found);
    for (size_t i = 0; i < found; i++) {
        if (filtered && is_suppressed(&section, &section.groups[i], &style->suppressions))
            continue;
        section.bytes += section.groups[i].bytes;
        section.blocks += section.groups[i].blocks;
        section.groups[count++] = section.groups[i];
    }
    bool many = count > FEW_GROUPS && !style->json;
    section.group_count = count;
    section.listed = many ? at_most(count, LISTED_OF_MANY) : 0;
    section.shown = at_most(count, style->top >= 0 ? (size_t)style->top : many ? SHOWN_OF_MANY : 0);
    if (!filtered)
        resolve(&section, section.listed > section.shown ? section.listed : section.shown);
    return section;
}

void section_close(struct section *section)
{
    free(section->groups);
    symbols_close(&section->symbols);
}

static const char *plural(uint64_t count)
{
    return count == 1 ? "" : "s";
}

static bool is_own(const struct call_site *site, const struct source_line *line)
{
    return site->module && place_is_own(site->module->path, line->file);
}

static void text_level(FILE *out, const struct call_site *site, const struct source_line *line)
{
    fprintf(out, "%s ", line->function ? line->function : "??");
    if (line->file)
        fprintf(out, "(%s:%lu)\n", line->file, line->line);
    else if (site->module)
        fprintf(out, "(%s+0x%" PRIx64 ")\n", path_name(site->module->path),
                site->address - site->module->bias);
    else
        fprintf(out, "(0x%" PRIx64 ")\n", site->address);
}

static void text_stack(FILE *out, const struct symbols *symbols, const struct stack *stack)
{
    size_t own_levels = 0;
    if (!stack->frames[0])
        fputs("    an unknown place\n", out);
    for (size_t i = 0; i < DANGLING_FRAMES_MAX && stack->frames[i]; i++) {
        const struct call_site *site = symbols_site(symbols, stack->frames[i]);
        for (size_t j = 0; j < site->line_count; j++) {
            const struct source_line *line = &site->lines[j];
            fputs("    ", out);
            text_level(out, site, line);
            own_levels += is_own(site, line);
            /* What lies beyond main is the same in every program. */
            if (own_levels == MOST_OWN_LEVELS ||
                (line->function && strcmp(line->function, "main") == 0))
                return;
        }
    }
}

/* The innermost function of the program's own that has a name, or else any that has. */
static const char *function_in(const struct symbols *symbols, const struct stack *stack)
{
    const char *other = NULL;
    for (size_t i = 0; i < DANGLING_FRAMES_MAX && stack->frames[i]; i++) {
        const struct call_site *site = symbols_site(symbols, stack->frames[i]);
        for (size_t j = 0; j < site->line_count; j++) {
            if (site->lines[j].function && is_own(site, &site->lines[j]))
                return site->lines[j].function;
            other = other ? other : site->lines[j].function;
        }
    }
    return other ? other : "??";
}

static void text_global(FILE *out, const struct group *group)
{
    uint64_t address = group->example.pointer_address;
    if (group->variable) {
        char *name = symbols_demangle(group->variable);
        fprintf(out, "the global %s", name);
        if (address != group->holder_start)
            fprintf(out, "+%" PRIu64, address - group->holder_start);
        fprintf(out, " (%s)\n", path_name(group->module->path));
        free(name);
    } else if (group->module) {
        fprintf(out, "a global (%s+0x%" PRIx64 ")\n", path_name(group->module->path),
                address - group->module->bias);
    } else {
        fprintf(out, "a global (0x%" PRIx64 ")\n", address);
    }
}

static void text_holder(FILE *out, const struct section *section, const struct group *group)
{
    const struct held_block *block = &group->example;
    fputs("  held by ", out);
    switch (block->kind) {
    case HOLDER_GLOBAL:
        text_global(out, group);
        break;
    case HOLDER_STACK:
    case HOLDER_REGISTER:
        fprintf(out, "%s of thread %" PRIu64 "%s\n",
                block->kind == HOLDER_STACK ? "the stack" : "a register", block->thread,
                block->thread == section->record->pid ? " (main)" : "");
        break;
    case HOLDER_HEAP:
        fprintf(out, "offset %" PRIu64 " of a heap block of %" PRIu64 " bytes, allocated at\n",
                block->pointer_address - block->holder_address, block->holder_size);
        text_stack(out, &section->symbols, &block->holder_allocated);
        break;
    case HOLDER_MAPPING:
        fprintf(out, "a mapping, at 0x%" PRIx64 "\n", block->pointer_address);
        break;
    }
}

static char *holder_in_brief(const struct section *section, const struct group *group)
{
    const struct held_block *block = &group->example;
    if (group->variable)
        return symbols_demangle(group->variable);
    if (group->module)
        return text_format("a global in %s", path_name(group->module->path));
    if (block->kind == HOLDER_HEAP)
        return text_format("heap, from %s",
                           function_in(&section->symbols, &block->holder_allocated));
    return text_format("a %s", holder_kind_name(block->kind));
}

struct row {
    enum standing standing;
    uint64_t bytes, blocks;
    char *holder;
    const char *freer;
};

/* Groups that would read the same share a row. Returns how many there are. */
static size_t gather_rows(const struct section *section, struct row rows[static MOST_ROWS])
{
    size_t count = 0;
    for (size_t i = 0; i < section->listed; i++) {
        const struct group *group = &section->groups[i];
        struct row row = {group->standing, group->bytes, group->blocks,
                          holder_in_brief(section, group),
                          function_in(&section->symbols, &group->example.freed)};
        struct row *same = rows;
        while (same < rows + count &&
               (same->standing != row.standing || strcmp(same->holder, row.holder) != 0 ||
                strcmp(same->freer, row.freer) != 0))
            same++;
        if (same < rows + count) {
            same->bytes += row.bytes;
            same->blocks += row.blocks;
        } else if (count < MOST_ROWS) {
            rows[count++] = row;
            continue;
        }
        free(row.holder);
    }
    return count;
}

static void text_overview(FILE *out, const struct section *section)
{
    static const char *const headings[] = {
        [IN_A_VARIABLE] = "In variables that were not cleared:",
        [ON_A_STACK] = "On stacks, and perhaps never read again:",
        [PERHAPS_LEFT] = "In registers and other mappings:",
        [LIBRARY_MATTER] = "Within the system's libraries:",
        [FREED_AT_EXIT] = "Freed while the program was exiting:",
    };
    struct row rows[MOST_ROWS];
    size_t count = gather_rows(section, rows);
    fprintf(out, "\n%10s %6s  %-*s  freed in\n", "bytes", "blocks", HOLDER_WIDTH, "held by");
    for (const struct row *row = rows; row < rows + count; row++) {
        if (row == rows || row->standing != row[-1].standing)
            fprintf(out, "%s\n", headings[row->standing]);
        fprintf(out, "%10" PRIu64 " %6" PRIu64 "  %-*.*s  %.*s\n", row->bytes, row->blocks,
                HOLDER_WIDTH, HOLDER_WIDTH, row->holder, HOLDER_WIDTH, row->freer);
        free(row->holder);
    }
}

void section_write_text(FILE *out, struct section *section)
{
    const struct record *record = section->record;
    fprintf(out,
            "markus: process %" PRIu64 " (%s) still points to %" PRIu64 " freed block%s, %" PRIu64
            " bytes in all\n",
            record->pid, record->name, section->blocks, plural(section->blocks), section->bytes);
    symbols_shorten_names(&section->symbols);
    if (section->listed)
        text_overview(out, section);
    for (size_t i = 0; i < section->shown; i++) {
        const struct group *group = &section->groups[i];
        fprintf(out, "\n%" PRIu64 " byte%s in %" PRIu64 " block%s\n  allocated at\n", group->bytes,
                plural(group->bytes), group->blocks, plural(group->blocks));
        text_stack(out, &section->symbols, &group->example.allocated);
        fputs("  freed at\n", out);
        text_stack(out, &section->symbols, &group->example.freed);
        text_holder(out, section, group);
    }
    size_t hidden = section->group_count - section->shown;
    if (hidden)
        fprintf(out, "\n%zu lesser group%s left out; --top=0 shows all\n", hidden, plural(hidden));
    fputc('\n', out);
}
