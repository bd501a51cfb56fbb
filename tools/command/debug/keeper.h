/* The command's side of the ledger that format/ledger.h describes. */
#ifndef MARKUS_COMMAND_KEEPER_H
#define MARKUS_COMMAND_KEEPER_H

#include "format/ledger.h"
#include "report/findings.h"

struct keeper {
    struct ledger *ledger;
    char *directory, *path;
    uint32_t answered; /* every finding before this one */
};

struct escape {
    char *program, *reason;
    size_t count;
};

/* What the ledger says at the end. */
struct tally {
    size_t checked;     /* processes */
    size_t undescribed; /* bugs that have no record */
    struct escape *escapes;
    size_t escape_count;
};

/* Makes the ledger, and names it in the environment. */
struct keeper keeper_open(void);

/* Reports what has been posted since the last call, and answers the processes that wait. */
void keeper_answer(struct keeper *keeper, struct findings *findings);

/* From now on, processes report for themselves. */
struct tally keeper_close(struct keeper *keeper, struct findings *findings);

#endif
