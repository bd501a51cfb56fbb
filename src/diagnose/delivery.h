/* Takes a report to where the options send it. Nothing here waits long for a reader. */
#ifndef MARKUS_DIAGNOSE_DELIVERY_H
#define MARKUS_DIAGNOSE_DELIVERY_H

#include "format/finding.h"

void deliver_to_stderr(const char *text);

/* These return whether it went anywhere. The first is for error_file, and the second for
 * report_file and the journal. */
bool deliver_record(const struct writer *record);
bool deliver_report(const struct writer *text, const struct finding *finding);

#endif
