/* Reads the library's raw records: see format/finding.h and format/dangling_format.h. */
#ifndef MARKUS_COMMAND_RECORD_H
#define MARKUS_COMMAND_RECORD_H

#include "format/finding.h"

enum record_kind { RECORD_OF_BUG, RECORD_OF_DANGLING };

/* Text that may hold many records. They overwrite it, and go on to refer to it. */
struct record_file {
    enum record_kind kind;
    const char *path;
    char *rest;
    size_t line;
    bool damaged;
};

struct record {
    struct finding
        finding; /* of dangling pointers: only the process, and where its modules start */
    struct held_block *blocks;
    size_t block_count;
    bool ended, damaged;
};

/* Takes the next record, or returns false. Warns of whatever is wrong, and keeps what it can. */
bool record_read(struct record_file *file, struct record *record);
void record_free(struct record *record);

/* The text of a file, or of standard input for "-". Warns and returns NULL if it is unreadable. */
char *record_load(const char *path);

#endif
