#include "dangling.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/child.h"
#include "common/flags.h"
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
