#include "base/stats.h"

#include "base/sys.h"

struct counters counters;

static THREAD_LOCAL bool uncounted;
static THREAD_LOCAL uint64_t paused_before_us;

void stats_copy(struct markus_stats *stats)
{
#define COPY(name, meaning) stats->name = stat_get(name);
    MARKUS_STATS(COPY)
}

uint64_t stats_wait_begins(void)
{
    if (uncounted)
        return 0;
    uncounted = true;
    paused_before_us = stat_get(pause_total_us);
    return now_ns();
}

void stats_wait_ends(uint64_t began)
{
    if (!began)
        return;
    uint64_t us = (now_ns() - began) / NS_PER_US, longest = stat_get(wait_max_us);
    stat_add(throttled_us, excess(us, stat_get(pause_total_us) - paused_before_us));
    while (us > longest && !atomic_compare_exchange_weak(&counters.wait_max_us, &longest, us))
        continue;
    uncounted = false;
}

void stats_count_waits(bool counted)
{
    uncounted = !counted;
}
