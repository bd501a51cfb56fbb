/* Reads the library's records of bugs, as format/finding.h describes them, and adds the names. */
#ifndef MARKUS_COMMAND_FINDINGS_H
#define MARKUS_COMMAND_FINDINGS_H

#include "style.h"

struct findings {
    FILE *out;
    const struct report_style *style;
    const char *separator; /* between two, in JSON */
    uint64_t main_pid;     /* unless 0, the only process whose end is news if it did not crash */
    size_t shown, errors, suppressed;
    bool damaged;
};

enum outcome { OUTCOME_SHOWN, OUTCOME_PASSED_OVER, OUTCOME_SUPPRESSED, OUTCOME_DAMAGED };

/* Reports one record, and overwrites it. If it is shown and `report` is not NULL, that gets it as
 * text, in a new string. */
enum outcome findings_report_one(struct findings *findings, char *record, const char *path,
                                 char **report);

/* Reports the whole records at the start of `text`, which it overwrites. Returns their length. */
size_t findings_report(struct findings *findings, char *text, const char *path);

#endif
