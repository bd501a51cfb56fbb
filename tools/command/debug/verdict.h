/* What markus debug says at the end of a run. */
#ifndef MARKUS_COMMAND_VERDICT_H
#define MARKUS_COMMAND_VERDICT_H

#include "inspect/process.h"
#include "keeper.h"

struct verdict {
    const char *program;
    int status; /* the program's, from wait */
    const struct findings *findings;
    struct tally tally;
    struct process *survivors; /* that were not waited for */
    size_t survivor_count;
};

void verdict_write_text(FILE *out, const struct verdict *verdict);

/* `findings` is their objects, with commas between. */
void verdict_write_json(FILE *out, const struct verdict *verdict, const char *findings);

#endif
