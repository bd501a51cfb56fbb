/* The budget of mappings. A process has 65,530, and each hole, mapped guard or revoked block in the
 * heap costs up to two of them. Locks: none needed. */
#ifndef MARKUS_OS_BUDGET_H
#define MARKUS_OS_BUDGET_H

#include "base/base.h"

enum expense { ON_GUARDS, ON_HOLES, ON_REVOKED, EXPENSES };

bool budget_allows(enum expense expense);
void budget_spend(enum expense expense, ptrdiff_t count); /* negative for a refund */
size_t budget_spent(enum expense expense);

/* How many mappings the process was seen to have. */
void budget_note_mappings(size_t in_use);

/* Whether to do without whatever costs a mapping and is not essential. */
bool budget_is_short(void);

#endif
