/* For a program that has markus preloaded, and asks it whose a block is. */
#ifndef STATES_H
#define STATES_H

#include "case.h"
#include <markus.h>

#pragma weak markus_block_state
#pragma weak markus_get_stats

static inline uint64_t statistic(const char *wanted)
{
    struct markus_stats now;
    markus_get_stats(&now, sizeof now);
#define RETURN_IF_WANTED(name, meaning) \
    if (!strcmp(wanted, #name))         \
        return now.name;
    MARKUS_STATS(RETURN_IF_WANTED)
    fail("there is no statistic named %s", wanted);
}

/* For a case that might otherwise end before an audit of the kind under test has seen its heap. */
static inline void churn_through_audit_under_test(void)
{
    const char *counter = getenv("CASE_COUNTER");
    if (counter) {
        uint64_t before = statistic(counter), churned = 0;
        await(statistic(counter) > before,
              churned++ < 2 * GIB / MIB ? churn(churn_divisor * MIB) : nap(10));
    }
}

static inline void expect_state(const void *block, enum markus_state state, const char *origin)
{
    enum markus_state found = markus_block_state ? markus_block_state(block) : MARKUS_NOT_OURS;
    check(found == state, "the block from %s is in state %d, not %d", origin, found, state);
}

/* `freeing` is an expression in `block`. */
#define expect_freed(allocation, freeing)                     \
    do {                                                      \
        void *volatile fresh = (allocation);                  \
        expect_state(fresh, MARKUS_LIVE, #allocation);        \
        {                                                     \
            void *block = fresh;                              \
            (freeing);                                        \
        }                                                     \
        expect_state(fresh, MARKUS_QUARANTINED, #allocation); \
    } while (0)
#define expect_freed_by(function, allocation) expect_freed(allocation, function(block))

#endif
