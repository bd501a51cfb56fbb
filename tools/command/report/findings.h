/* Reports the bugs that the library has recorded, with names. */
#ifndef MARKUS_COMMAND_FINDINGS_H
#define MARKUS_COMMAND_FINDINGS_H

#include "style.h"

struct findings {
    FILE *out;
    const struct report_style *style;
    const char *separator; /* between two, in JSON */
    uint64_t main_pid;     /* unless 0, the only process whose end is news if it did not crash */
    size_t shown, errors, suppressed;
};

/* Returns whether it is suppressed. If it is shown and `report` is not NULL, that gets it as text,
 * in a new string. */
bool findings_report(struct findings *findings, struct finding *finding, char **report);

#endif
