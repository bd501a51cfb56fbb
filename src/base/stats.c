#include "base/stats.h"

#include "base/lock.h"
#include "base/sys.h"
#include "os/process.h"

#define LOOK_AGAIN_NS (100 * NS_PER_US)

struct counters counters;

/* A process id, so that a child which was copied meanwhile does not wait. */
static _Atomic pid_t working_in;

void stats_copy(struct markus_stats *stats)
{
#define COPY(name, meaning) stats->name = stat_get(name);
    MARKUS_STATS(COPY)
}

void stats_begin_work(void)
{
    atomic_store(&working_in, process_id());
}

void stats_end_work(void)
{
    store_release(&working_in, 0);
}

void stats_await_work(void)
{
    /* In a signal handler, the work may be this thread's own, or be waiting for it. */
    if (lock_any_held())
        return;
    uint64_t deadline_ns = now_ns() + NS_PER_S;
    while (load_acquire(&working_in) == sys_getpid() && now_ns() < deadline_ns)
        sys_nap(LOOK_AGAIN_NS);
}
