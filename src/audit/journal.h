/* Tells the user about audits: in the statistics, in audit_log, and in warnings. */
#ifndef MARKUS_AUDIT_JOURNAL_H
#define MARKUS_AUDIT_JOURNAL_H

#include "audit/record.h"

/* When the marking has ended, and when the audit has. Locks: LOCK_AUDIT. */
void journal_count(const struct audit *audit);
void journal_record(const struct audit *audit);

/* Warns or aborts if more than held_max is held. Only for a thread of the program's. */
void journal_check_held(void);

#endif
