/* The budget of mappings. A process has 65,530, and each hole, mapped guard or sealed block in the
 * heap costs up to two of them. Locks: none needed. */
#ifndef MARKUS_OS_BUDGET_H
#define MARKUS_OS_BUDGET_H

#include "base/base.h"

enum expense { ON_GUARDS, ON_HOLES, ON_SEALED, ON_MOVES, EXPENSES };
enum { BUDGET_SHARE = 4096, MANY_MAPPINGS = 40000 };

struct budget {
    _Atomic size_t spent[EXPENSES];
    _Atomic size_t mappings; /* that the process was last seen to have */
    _Atomic bool tight;      /* a limit counts what is mapped, so addresses are dear too */
    _Atomic bool locked;     /* so does mlockall */
};
INTERNAL struct budget budget;

#define budget_spent(expense) load_relaxed(&budget.spent[expense])
#define budget_spend(expense, count) add_relaxed(&budget.spent[expense], (size_t)(count))

/* Whether to do without whatever costs a mapping and is not essential. */
static inline bool budget_is_short(void)
{
    return load_relaxed(&budget.mappings) >= MANY_MAPPINGS;
}

static inline bool budget_is_tight(void)
{
    return load_relaxed(&budget.tight) || load_relaxed(&budget.locked);
}

static inline bool budget_allows(enum expense expense)
{
    /* Nothing says when moved pages join their neighbours, so each count of mappings starts anew.
     */
    if (expense == ON_MOVES)
        return load_relaxed(&budget.mappings) / 2 + budget_spent(ON_MOVES) < 2 * BUDGET_SHARE;

    /* A sealed block becomes a hole when it is released, so the two share. */
    if (expense == ON_SEALED)
        return budget_spent(ON_SEALED) + budget_spent(ON_HOLES) < 2 * BUDGET_SHARE &&
               !budget_is_short();
    return budget_spent(expense) < BUDGET_SHARE;
}

#endif
