/* Reads a process's raw record of dangling pointers; format/dangling_format.h has the format. */
#ifndef MARKUS_COMMAND_RECORD_H
#define MARKUS_COMMAND_RECORD_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "format/finding.h"

struct stack {
    uint64_t frames[DANGLING_FRAMES_MAX]; /* return addresses, then zeroes */
};

struct held_block {
    uint64_t address, size;
    struct stack allocated, freed;
    enum holder_kind kind;
    uint64_t pointer_address, thread;
    uint64_t holder_address, holder_size;
    struct stack holder_allocated;
};

/* A file that is mapped from its first byte. */
struct mapped_file {
    uint64_t start;
    char *path;
};

struct record {
    uint64_t pid;
    char *name;
    bool complete;
    struct mapped_file *files;
    size_t file_count;
    struct held_block *blocks;
    size_t block_count;
};

/* Warns of whatever is wrong with the file, and keeps what it can. Returns false, leaving nothing
 * to free, if that is nothing. */
bool record_read(struct record *record, const char *path);
void record_free(struct record *record);

#endif
