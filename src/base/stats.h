/* The counters behind MARKUS_STATS. Those that describe the heap are worked out on request. */
#ifndef MARKUS_BASE_STATS_H
#define MARKUS_BASE_STATS_H

#include "base/base.h"
#include "markus.h"

struct counters {
#define COUNTER(name, meaning) _Atomic uint64_t name;
    MARKUS_STATS(COUNTER)
#undef COUNTER
};

INTERNAL struct counters counters;

#define stat_add(name, amount) add_relaxed(&counters.name, amount)
#define stat_set(name, value) store_relaxed(&counters.name, value)
#define stat_get(name) load_relaxed(&counters.name)

void stats_copy(struct markus_stats *stats);

/* These enclose any wait that we cause a thread of the program's, and may nest. Pass on what the
 * first returns. */
uint64_t stats_wait_begins(void);
void stats_wait_ends(uint64_t began);

/* Whether the calling thread's waits count from now on: not on one of ours. */
void stats_count_waits(bool counted);

#endif
