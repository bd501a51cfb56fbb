#include "section.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "common/support.h"
#include "groups.h"

/* A few groups are all shown in full. Of more, there is an overview that fits on a screen. */
enum { FEW_GROUPS = 6, LISTED_OF_MANY = 48, MOST_ROWS = 12, SHOWN_OF_MANY = 3 };
enum { HOLDER_WIDTH = 36 };

struct section {
    struct symbols symbols;
    struct group *groups; /* without those that are suppressed, as are the totals */
    size_t count;
    size_t listed, shown; /* groups that get a line in the overview, and that are given in full */
    uint64_t bytes, blocks;
};

static size_t at_most(size_t count, size_t most)
{
    return most && most < count ? most : count;
}

static const char *plural(uint64_t count)
{
    return count == 1 ? "" : "s";
}

/* The innermost function of the program's own that has a name, or else any that has. */
static const char *function_in(struct symbols *symbols, const struct trace *trace)
{
    const char *other = NULL;
    for (size_t i = 0; i < trace->depth; i++) {
        const struct call_site *site = symbols_site(symbols, trace, i);
        for (size_t j = 0; j < site->line_count; j++) {
            if (site->lines[j].function && site->module &&
                place_is_own(site->module->path, site->lines[j].file))
                return site->lines[j].function;
            other = other ? other : site->lines[j].function;
        }
    }
    return other ? other : "??";
}

static char *holder_in_brief(struct section *section, const struct group *group)
{
    const struct finding_holder *holder = &group->example->holder;
    if (group->variable)
        return text_format("%s", symbols_variable(&section->symbols, holder->at, &(uint64_t){0}));
    if (group->module)
        return text_format("a global in %s", path_name(group->module->path));
    if (holder->kind == HOLDER_HEAP)
        return text_format("heap, from %s", function_in(&section->symbols, &holder->trace));
    return text_format("a %s", holder_kind_name(holder->kind));
}

struct row {
    enum standing standing;
    uint64_t bytes, blocks;
    char *holder;
    const char *freer;
};

/* Groups that would read the same share a row. Returns how many there are. */
static size_t gather_rows(struct section *section, struct row rows[static MOST_ROWS])
{
    size_t count = 0;
    for (size_t i = 0; i < section->listed; i++) {
        const struct group *group = &section->groups[i];
        struct row row = {group->standing, group->bytes, group->blocks,
                          holder_in_brief(section, group),
                          function_in(&section->symbols, &group->example->freed)};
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

static void text_overview(FILE *out, struct section *section)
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

static void write_text(FILE *out, struct section *section)
{
    const struct finding *process = section->symbols.finding;
    fprintf(out,
            "markus: process %" PRIu64 " (%s) still points to %" PRIu64 " freed block%s, %" PRIu64
            " bytes in all\n",
            process->pid, process->name, section->blocks, plural(section->blocks), section->bytes);
    section->symbols.shortens = true;
    if (section->listed)
        text_overview(out, section);
    for (const struct group *group = section->groups; group < section->groups + section->shown;
         group++) {
        fprintf(out, "\n%" PRIu64 " byte%s in %" PRIu64 " block%s\n", group->bytes,
                plural(group->bytes), group->blocks, plural(group->blocks));
        held_write_text(WRITER_TO(out), group->example, process, &section->symbols.names);
    }
    size_t hidden = section->count - section->shown;
    if (hidden)
        fprintf(out, "\n%zu lesser group%s left out; --top=0 shows all\n", hidden, plural(hidden));
    fputc('\n', out);
}

static void write_json(struct json *json, struct section *section, const struct record *record)
{
    json_open(json, NULL, '{');
    json_number(json, "pid", record->finding.pid);
    json_text(json, "name", record->finding.name);
    json_bool(json, "complete", !record->damaged);
    json_number(json, "bytes", section->bytes);
    json_number(json, "blocks", section->blocks);
    json_open(json, "groups", '[');
    for (const struct group *group = section->groups; group < section->groups + section->shown;
         group++) {
        json_open(json, NULL, '{');
        json_number(json, "bytes", group->bytes);
        json_number(json, "blocks", group->blocks);
        held_write_json(json, group->example, &record->finding, &section->symbols.names);
        json_close(json, '}');
    }
    json_close(json, ']');
    json_close(json, '}');
}

size_t section_write(FILE *out, struct json *json, struct record *record,
                     const struct report_style *style)
{
    struct section section = {.symbols = symbols_open(&record->finding)};
    size_t found;
    section.groups = groups_make(record, &section.symbols, &found);
    for (const struct group *group = section.groups; group < section.groups + found; group++) {
        if (suppressions_match_held(&style->suppressions, &section.symbols, group->example))
            continue;
        section.bytes += group->bytes;
        section.blocks += group->blocks;
        section.groups[section.count++] = *group;
    }
    bool many = section.count > FEW_GROUPS && !style->json;
    section.listed = many ? at_most(section.count, LISTED_OF_MANY) : 0;
    section.shown = at_most(section.count, style->top >= 0 ? (size_t)style->top
                                           : many          ? SHOWN_OF_MANY
                                                           : 0);
    if (style->json)
        write_json(json, &section, record);
    else if (section.count)
        write_text(out, &section);
    free(section.groups);
    symbols_close(&section.symbols);
    return section.count;
}
