/* Has the markus command put names to a finding. The program sees no child and no signal. */
#ifndef MARKUS_DIAGNOSE_HELPER_H
#define MARKUS_DIAGNOSE_HELPER_H

#include "base/sys.h"
#include "format/writer.h"

#define HELPER_PATIENCE_NS (10 * NS_PER_S)

/* Gives it `record`, and appends the report to `answer`: nothing, if the finding is suppressed.
 * Returns false if it may not be run, fails or takes too long. Signals must be blocked. */
bool helper_ask(const char *library_path, const struct writer *record, struct writer *answer);

#endif
