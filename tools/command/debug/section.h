/* One process's part of the report of dangling pointers. */
#ifndef MARKUS_COMMAND_SECTION_H
#define MARKUS_COMMAND_SECTION_H

#include "groups.h"
#include "style.h"

struct section {
    const struct record *record;
    struct symbols symbols;
    struct group *groups; /* without those that are suppressed, as are the totals */
    size_t group_count;
    size_t listed, shown; /* groups that get a line in the overview, and that are given in full */
    uint64_t bytes, blocks;
};

struct section section_open(const struct record *record, const struct report_style *style);
void section_close(struct section *section);
void section_write_text(FILE *out, struct section *section);

#endif
