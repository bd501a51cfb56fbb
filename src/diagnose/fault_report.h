/* Our handler for signals that end the program, which it cannot see. It stands in for the default
 * action, and on request in front of the program's own SIGSEGV handler, with that one's flags and
 * mask. After its report, the signal takes its usual course. */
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
