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

/* These enclose work that is counted only when it is done, though the program can see it sooner and
 * exit. Locks: LOCK_AUDIT. */
void stats_begin_work(void);
void stats_end_work(void);

/* Waits until such work has been counted, for a second at most. */
void stats_await_work(void);

#endif
