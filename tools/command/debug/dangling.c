#include "dangling.h"

#include <errno.h>
#include <glob.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/child.h"
#include "common/flags.h"
#include "common/json.h"
#include "common/library.h"
#include "common/support.h"
#include "section.h"

static uint64_t record_bytes(const struct record *record)
{
    uint64_t bytes = 0;
    for (size_t i = 0; i < record->block_count; i++)
        bytes += record->blocks[i].size;
    return bytes;
}

static void json_stack(struct json *json, const char *key, const struct symbols *symbols,
                       const struct stack *stack)
{
    json_open(json, key, '[');
    for (size_t i = 0; i < DANGLING_FRAMES_MAX && stack->frames[i]; i++) {
        const struct call_site *site = symbols_site(symbols, stack->frames[i]);
        for (size_t j = 0; j < site->line_count; j++) {
            json_open(json, NULL, '{');
            json_text(json, "function", site->lines[j].function);
            json_text(json, "file", site->lines[j].file);
            json_number(json, "line", site->lines[j].line);
            json_text(json, "module", site->module ? site->module->path : NULL);
            json_address(json, "address", site->address - (site->module ? site->module->bias : 0));
            json_close(json, '}');
        }
    }
    json_close(json, ']');
}

static void json_holder(struct json *json, const struct section *section, const struct group *group)
{
    const struct held_block *block = &group->example;
    json_open(json, "holder", '{');
    json_text(json, "kind", holder_kind_name(block->kind));
    json_address(json, "address", block->pointer_address);
    if (group->holder_start)
        json_number(json, "offset", block->pointer_address - group->holder_start);
    if (block->kind == HOLDER_GLOBAL) {
        char *name = group->variable ? symbols_demangle(group->variable) : NULL;
        json_text(json, "name", name);
        json_text(json, "module", group->module ? group->module->path : NULL);
        free(name);
    } else if (block->kind == HOLDER_HEAP) {
        json_number(json, "size", block->holder_size);
        json_stack(json, "allocated", &section->symbols, &block->holder_allocated);
    } else if (block->kind != HOLDER_MAPPING) {
        json_number(json, "thread", block->thread);
    }
    json_close(json, '}');
}

static void json_section(struct json *json, const struct section *section)
{
    json_open(json, NULL, '{');
    json_number(json, "pid", section->record->pid);
    json_text(json, "name", section->record->name);
    json_bool(json, "complete", section->record->complete);
    json_number(json, "bytes", section->bytes);
    json_number(json, "blocks", section->blocks);
    json_open(json, "groups", '[');
    for (size_t i = 0; i < section->shown; i++) {
        const struct group *group = &section->groups[i];
        json_open(json, NULL, '{');
        json_number(json, "bytes", group->bytes);
        json_number(json, "blocks", group->blocks);
        json_address(json, "address", group->example.address);
        json_stack(json, "allocated", &section->symbols, &group->example.allocated);
        json_stack(json, "freed", &section->symbols, &group->example.freed);
        json_holder(json, section, group);
        json_close(json, '}');
    }
    json_close(json, ']');
    json_close(json, '}');
}

static size_t write_json(FILE *out, const struct record *records, size_t count,
                         const struct report_style *style)
{
    /* Collected first: warnings may go to the same stream, and must not land inside. */
    char *text;
    size_t size, found = 0;
    FILE *buffer = open_memstream(&text, &size);
    if (!buffer)
        fail("out of memory");
    struct json json = json_begin(buffer);
    json_open(&json, "processes", '[');
    for (size_t i = 0; i < count; i++) {
        struct section section = section_open(&records[i], style);
        json_section(&json, &section);
        found += section.group_count;
        section_close(&section);
    }
    json_close(&json, ']');
    suppressions_json_unused(&json, &style->suppressions, FOR_DANGLING, found);
    json_end(&json);
    if (fclose(buffer) != 0)
        fail("out of memory");
    fputs(text, out);
    free(text);
    return found;
}

static size_t write_text(FILE *out, const struct record *records, size_t count,
                         const struct report_style *style)
{
    size_t clean = 0, found = 0;
    for (size_t i = 0; i < count; i++) {
        struct section section = section_open(&records[i], style);
        if (section.group_count)
            section_write_text(out, &section);
        else
            clean += records[i].complete;
        found += section.group_count;
        section_close(&section);
    }
    suppressions_write_unused(out, &style->suppressions, FOR_DANGLING, found);
    if (clean)
        fprintf(out, "markus: no dangling pointers in %zu%s process%s\n", clean,
                clean < count ? " other" : "", clean == 1 ? "" : "es");
    return found;
}

static int largest_record_first(const void *left, const void *right)
{
    uint64_t a = record_bytes(left);
    uint64_t b = record_bytes(right);
    return (a < b) - (a > b);
}

bool dangling_write(FILE *out, char *const *paths, size_t count, const struct report_style *style,
                    size_t *found)
{
    struct record *records = calloc(count + 1, sizeof *records);
    if (!records)
        fail("out of memory");
    size_t usable = 0;
    for (size_t i = 0; i < count; i++)
        usable += record_read(&records[usable], paths[i]);
    qsort(records, usable, sizeof *records, largest_record_first);

    *found += (style->json ? write_json : write_text)(out, records, usable, style);

    bool whole = usable == count;
    for (size_t i = 0; i < usable; i++) {
        whole &= records[i].complete;
        record_free(&records[i]);
    }
    free(records);
    return whole;
}

void dangling_run(char **program, const char *library, const char *destination,
                  const struct report_style *style)
{
    FILE *out = report_open(destination); /* first, so that a bad name does not cost a whole run */
    char *directory = child_make_directory();
    char *record_name = text_format("%s/%%p.raw", directory);
    flags_export("dangling_file", record_name);
    library_preload(library);

    int status = child_supervise(program);

    char *pattern = text_format("%s/*.raw", directory);
    glob_t records = {0};
    bool recorded = glob(pattern, 0, NULL, &records) == 0;
    if (!recorded)
        warning("%s left no record of dangling pointers: %s", program[0],
                WIFSIGNALED(status) ? "a signal killed it" : "markus did not serve its malloc");
    size_t found = 0;
    dangling_write(out, records.gl_pathv, records.gl_pathc, style, &found);
    if (fflush(out) != 0 || ferror(out))
        fail("cannot write the report: %s; 'markus report %s' will make it again", strerror(errno),
             pattern);

    for (size_t i = 0; i < records.gl_pathc; i++)
        unlink(records.gl_pathv[i]);
    rmdir(directory);
    globfree(&records);
    free(pattern);
    free(record_name);
    free(directory);
    /* With --error-exitcode this is a test, which a run that saw nothing has not passed. */
    if (!status && !recorded && style->error_status)
        status = W_EXITCODE(failure_status, 0);
    report_exit(style, found, status);
}
