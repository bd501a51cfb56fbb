#include "os/budget.h"

enum { SHARE = 4096, MANY_MAPPINGS = 40000 };

static _Atomic size_t spent[EXPENSES], mappings;

bool budget_allows(enum expense expense)
{
    /* A revoked block becomes a hole when it is released, so the two share. */
    if (expense == ON_REVOKED)
        return budget_spent(ON_REVOKED) + budget_spent(ON_HOLES) < 2 * SHARE && !budget_is_short();
    return budget_spent(expense) < SHARE;
}

void budget_spend(enum expense expense, ptrdiff_t count)
{
    add_relaxed(&spent[expense], (size_t)count);
}

size_t budget_spent(enum expense expense)
{
    return load_relaxed(&spent[expense]);
}

void budget_note_mappings(size_t in_use)
{
    store_relaxed(&mappings, in_use);
}

bool budget_is_short(void)
{
    return load_relaxed(&mappings) >= MANY_MAPPINGS;
}
