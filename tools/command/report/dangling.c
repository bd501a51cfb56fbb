#include "dangling.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/child.h"
#include "common/flags.h"
#include "common/library.h"
#include "common/support.h"
#include "groups.h"

/* A few groups are all shown in full. Of more, there is an overview that fits on a screen. */
enum { FEW_GROUPS = 6, LISTED_OF_MANY = 48, MOST_ROWS = 12, SHOWN_OF_MANY = 3 };
enum { HOLDER_WIDTH = 36 };

/* One process's part of the report. */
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

/* To `json` or `out`, as the style says. Returns the number of groups that are not suppressed. */
static size_t section_write(FILE *out, struct json *json, struct record *record,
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

static uint64_t record_bytes(const struct record *record)
{
    uint64_t bytes = 0;
    for (size_t i = 0; i < record->block_count; i++)
        bytes += record->blocks[i].size;
    return bytes;
}

static int largest_record_first(const void *left, const void *right)
{
    return COMPARE(record_bytes(right), record_bytes(left));
}

bool dangling_add(struct listing *listing, const char *path, char *text)
{
    listing->is_wanted = true;
    if (text && !text[strspn(text, "\r\n")]) {
        warning("%s is not a record of dangling pointers: it is empty", path);
        return false;
    }
    struct record_file file = {RECORD_OF_DANGLING, path, .rest = text};
    for (struct record record; record_read(&file, &record);)
        *ARRAY_APPEND(listing->records, listing->count) = record;
    return text && !file.damaged;
}

size_t dangling_write(FILE *out, struct listing *listing, const struct report_style *style)
{
    struct writer *writer = WRITER_TO(out);
    struct json json = {0};
    if (style->json) {
        json = json_begin(writer, JSON_INDENTED);
        json_open(&json, "processes", '[');
    }
    if (listing->count)
        qsort(listing->records, listing->count, sizeof *listing->records, largest_record_first);
    size_t clean = 0, found = 0;
    for (size_t i = 0; i < listing->count; i++) {
        size_t groups = section_write(out, &json, &listing->records[i], style);
        clean += !groups && !listing->records[i].damaged;
        found += groups;
        record_free(&listing->records[i]);
    }
    free(listing->records);
    if (style->json) {
        json_close(&json, ']');
        suppressions_json_unused(&json, &style->suppressions, RECORD_OF_DANGLING, found);
        json_end(&json);
        return found;
    }
    suppressions_write_unused(out, &style->suppressions, RECORD_OF_DANGLING, found);
    if (clean)
        fprintf(out, "markus: no dangling pointers in %zu%s process%s\n", clean,
                clean < listing->count ? " other" : "", clean == 1 ? "" : "es");
    return found;
}

void dangling_run(char **program, const char *library, const char *destination,
                  const struct report_style *style)
{
    FILE *out = report_open(destination); /* first, so that a bad name does not cost a whole run */
    SCOPED char *directory = child_make_directory();
    SCOPED char *record_name = text_format("%s/%%p.raw", directory);
    flags_export("dangling_file", record_name);
    library_preload(library);

    int status = child_supervise(program, &(struct supervision){0});

    char **records = folder_list(directory, "*.raw");
    if (!*records)
        warning("%s left no record of dangling pointers: %s", program[0],
                WIFSIGNALED(status) ? "a signal killed it" : "markus did not serve its malloc");
    struct listing listing = {0};
    for (char **path = records; *path; path++)
        dangling_add(&listing, *path, record_load(*path));
    setvbuf(out, NULL, _IOFBF, BUFSIZ); /* or standard error would get it a letter at a time */
    size_t found = dangling_write(out, &listing, style);
    if (fflush(out) != 0 || ferror(out))
        fail("cannot write the report: %s; 'markus report %s/*.raw' will make it again",
             strerror(errno), directory);

    for (char **path = records; *path; path++)
        unlink(*path);
    rmdir(directory);
    /* With --error-exitcode this is a test, which a run that saw nothing has not passed. */
    if (!status && !*records && style->error_status)
        status = W_EXITCODE(failure_status, 0);
    report_exit(style, found, status);
}
