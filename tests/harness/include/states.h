/* For a program that has markus preloaded, and asks it whose a block is. */
#ifndef STATES_H
#define STATES_H

#include "case.h"
#include <markus.h>

#pragma weak markus_block_state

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
