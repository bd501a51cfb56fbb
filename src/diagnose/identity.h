/* What a report calls the process and its threads. A server may write a title over its arguments
 * and its environment, so what is needed of them is copied at start-up. Safe in a signal handler.
 */
#ifndef MARKUS_DIAGNOSE_IDENTITY_H
#define MARKUS_DIAGNOSE_IDENTITY_H

#include "format/finding.h"

/* The last part of argv[0]. */
const char *identity_name(void);

/* Fills in the name, the arguments, and the names of those of the finding's threads that live. */
void identity_describe(struct finding *finding);

/* Leaves `name` as it is if a sandbox may forbid the question. */
void identity_name_this_thread(char name[static THREAD_NAME_BYTES]);

#endif
