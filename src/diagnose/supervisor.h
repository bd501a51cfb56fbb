/* This process's dealings with the `markus debug` that it runs under, if any: see format/ledger.h.
 * After start-up they take no right, no descriptor and no lock. */
#ifndef MARKUS_DIAGNOSE_SUPERVISOR_H
#define MARKUS_DIAGNOSE_SUPERVISOR_H

#include "base/base.h"
#include "format/ledger.h"
#include "format/writer.h"

/* The command may have the reports of many processes to put names to. */
#define SUPERVISOR_PATIENCE_NS (60 * NS_PER_S)

/* Call at start-up. */
void supervisor_connect(void);

/* NULL unless a command is listening. */
struct ledger *supervisor_ledger(void);

/* A bug fails the run from now on, even if this process does not live to describe it. One of the
 * other two follows. */
void supervisor_announce(void);
void supervisor_withdraw(void);

enum answer { ANSWER_NONE, ANSWER_REPORTED, ANSWER_SUPPRESSED };

/* Appends the report to `report`, unless the command has shown it on our standard error. */
enum answer supervisor_ask(const struct writer *record, struct writer *report);

/* For a notice, which needs neither an announcement nor an answer. */
void supervisor_tell(const struct writer *record);

#endif
