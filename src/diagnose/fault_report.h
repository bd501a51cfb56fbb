/* Names the freed block behind a SIGSEGV. Our handler stands in front of the program's, with the
 * program's flags and mask, and after its one line lets the signal take its usual course. */
#ifndef MARKUS_DIAGNOSE_FAULT_REPORT_H
#define MARKUS_DIAGNOSE_FAULT_REPORT_H

#include "base/base.h"

#include <signal.h>

/* The runtime may set this at start-up. It sees each fault first, and aborts on those it knows. */
INTERNAL void (*fault_explainer)(const siginfo_t *info, const void *context);

void fault_report_start(void);

/* Around any call that reads or sets the action of a signal. In between, the kernel holds the
 * program's own action, so the call neither sees nor displaces ours. Safe in a signal handler. */
bool fault_report_step_back(int number);
void fault_report_step_in(bool stepped_back);

#endif
