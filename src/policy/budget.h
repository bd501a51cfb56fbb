/* How much memory may be resident without being live, and what for. */
#ifndef MARKUS_POLICY_BUDGET_H
#define MARKUS_POLICY_BUDGET_H

#include "base/allowances.h"
#include "policy/lessons.h"

struct shares {
    size_t quarantine_bytes; /* beyond which a limit is near, whatever `ratio` allows */
#define SHARE(name, at_first) size_t name;
    ALLOWANCES(SHARE)
};

struct shares policy_shares(const struct lessons *lessons, const struct facts *facts);

#endif
