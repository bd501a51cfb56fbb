#include "record.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common/support.h"
#include "fields.h"

static bool take_stack(char **rest, struct stack *stack)
{
    return take_frames(rest, stack->frames, DANGLING_FRAMES_MAX, NULL);
}

static bool read_block(struct record *record, char *rest)
{
    struct held_block block = {0};
    if (!take_number(&rest, HEXADECIMAL, &block.address) ||
        !take_number(&rest, DECIMAL, &block.size) || !take_stack(&rest, &block.allocated) ||
        !take_stack(&rest, &block.freed) || !take_kind(&rest, &block.kind) ||
        !take_number(&rest, HEXADECIMAL, &block.pointer_address) ||
        !take_number(&rest, DECIMAL, &block.thread) ||
        !take_number(&rest, HEXADECIMAL, &block.holder_address) ||
        !take_number(&rest, DECIMAL, &block.holder_size) ||
        !take_stack(&rest, &block.holder_allocated))
        return false;
    *ARRAY_APPEND(record->blocks, record->block_count) = block;
    return true;
}

static bool read_module(struct record *record, char *rest)
{
    uint64_t start;
    uint64_t end;
    uint64_t offset;
    if (!take_number(&rest, HEXADECIMAL, &start) || !take_number(&rest, HEXADECIMAL, &end) ||
        !take_number(&rest, HEXADECIMAL, &offset) || !rest)
        return false;
    if (offset == 0)
        *ARRAY_APPEND(record->files, record->file_count) =
            (struct mapped_file){start, text_format("%s", rest)};
    return true;
}

static bool read_process(struct record *record, char *rest)
{
    if (!take_number(&rest, DECIMAL, &record->pid))
        return false;
    free(record->name);
    record->name = text_format("%s", rest ? rest : "");
    return true;
}

static bool read_line(struct record *record, char *line)
{
    const char *word = strsep(&line, " ");
    if (strcmp(word, "block") == 0)
        return read_block(record, line);
    if (strcmp(word, "module") == 0)
        return read_module(record, line);
    if (strcmp(word, "process") == 0)
        return read_process(record, line);
    record->complete |= strcmp(word, "end") == 0;
    return is_plain_word(word);
}

static bool next_line(FILE *file, char **line, size_t *capacity)
{
    ssize_t length = getline(line, capacity, file);
    if (length <= 0)
        return false;
    while (length > 0 && ((*line)[length - 1] == '\n' || (*line)[length - 1] == '\r'))
        (*line)[--length] = '\0';
    return true;
}

static bool check_header(char *line, const char *path)
{
    uint64_t version;
    if (!line || strcmp(strsep(&line, " "), DANGLING_MAGIC) != 0 ||
        !take_number(&line, DECIMAL, &version)) {
        warning("%s is not a record of dangling pointers", path);
        return false;
    }
    if (version != DANGLING_VERSION)
        warning("%s has format %llu, and this markus reads format %d", path,
                (unsigned long long)version, DANGLING_VERSION);
    return version == DANGLING_VERSION;
}

bool record_read(struct record *record, const char *path)
{
    FILE *file = fopen(path, "re");
    char *line = NULL;
    size_t capacity = 0;
    bool has_line = file && next_line(file, &line, &capacity);
    bool usable = file && !ferror(file);
    if (!usable)
        warning("cannot read %s: %s", path, strerror(errno));
    else
        usable = check_header(has_line ? line : NULL, path);

    if (usable) {
        *record = (struct record){.name = text_format("unknown")};
        bool damaged = false;
        for (size_t number = 2; next_line(file, &line, &capacity); number++) {
            if (!read_line(record, line)) {
                warning("%s:%zu: skipping a damaged line", path, number);
                damaged = true;
            }
        }
        if (!record->complete)
            warning("%s was cut short, so blocks may be missing", path);
        record->complete &= !damaged;
    }
    free(line);
    if (file)
        fclose(file);
    return usable;
}

void record_free(struct record *record)
{
    for (size_t i = 0; i < record->file_count; i++)
        free(record->files[i].path);
    free(record->files);
    free(record->blocks);
    free(record->name);
}
