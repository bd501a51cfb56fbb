#include "audit/situation.h"

#include "audit/history.h"
#include "audit/limits_watch.h"
#include "audit/snapshot.h"
#include "base/options.h"
#include "heap/usage.h"
#include "os/budget.h"
#include "os/limits.h"
#include "policy/budget.h"
#include "world/tracker.h"

struct lessons lessons = {NO_LESSONS_YET};
_Atomic unsigned running_markers = 1;

static _Atomic unsigned period = 1, busy_threads;
static _Atomic size_t most_live_bytes, freed_before; /* in this period, and when it began */

static size_t shrunk_bytes(size_t live_bytes)
{
    if (live_bytes > load_relaxed(&most_live_bytes))
        store_relaxed(&most_live_bytes, live_bytes);
    return excess(load_relaxed(&most_live_bytes), live_bytes);
}

/* Retiring takes bytes out of this total, but not those that an audit has counted already. */
static size_t freed_resident(size_t retired)
{
    static _Atomic size_t audited_and_retired;
    size_t audited = lessons.resident.audited;
    size_t total =
        excess(load_relaxed(&usage.freed_resident) + load_relaxed(&usage.bookkeeping), retired);
    if (excess(audited, total) > load_relaxed(&audited_and_retired))
        store_relaxed(&audited_and_retired, audited - total);
    return total + load_relaxed(&audited_and_retired);
}

void situation_gather(struct facts *facts)
{
    size_t retired = load_relaxed(&usage.retired), live_bytes = usage_live_bytes();
#define FROM_OPTION(name) .name = option(name),
    *facts = (struct facts){
        POLICY_OPTIONS(FROM_OPTION).heap_bytes = usage_heap_bytes(),
        .live_bytes = live_bytes,
        .idle_bytes = usage_idle_bytes(),
        .unmapped_bytes = load_relaxed(&usage.unmapped),
        .shrunk_bytes = shrunk_bytes(live_bytes),
        .freed_resident = freed_resident(retired),
        .freed_unmapped = load_relaxed(&usage.freed_unmapped) + retired,
        .bookkeeping = load_relaxed(&usage.bookkeeping),
        .address_bytes = limits_watch_address_bytes(),
        .memory_bytes = limits_watch_memory_bytes(),
        .sealed_blocks = budget_spent(ON_SEALED),
        .history_whole = history_is_whole(),
        .processors = limits_processors(),
        .markers = load_relaxed(&running_markers),
        .tracker = tracker_is_open(),
        .snapshots = snapshot_is_possible(),
    };
}

void situation_share_out(const struct facts *facts)
{
    struct shares shares = policy_shares(&lessons, facts);
#define PUBLISH(name, at_first)                       \
    if (load_relaxed(&allowance.name) != shares.name) \
        store_relaxed(&allowance.name, shares.name);
    ALLOWANCES(PUBLISH)
}

static THREAD_LOCAL size_t freed_here_before;

void situation_count_as_busy(void)
{
    static THREAD_LOCAL unsigned counted_in;
    static THREAD_LOCAL size_t freed_here_when_counted;
    if (unlikely(counted_in != load_relaxed(&period))) {
        counted_in = load_relaxed(&period);
        add_relaxed(&busy_threads, 1);
        freed_here_before = freed_here_when_counted;
    }
    freed_here_when_counted = usage_freed_here;
}

/* The threads that are not in debt have freed only a small part between them. */
bool situation_is_in_debt(void)
{
    enum { SMALL_PART = 4 };
    size_t freed = excess(load_relaxed(&usage.freed_resident), load_relaxed(&freed_before));
    return (usage_freed_here - freed_here_before) * SMALL_PART * load_relaxed(&busy_threads) >=
           freed;
}

unsigned situation_take_busy_threads(void)
{
    add_relaxed(&period, 1);
    store_relaxed(&most_live_bytes, 0);
    store_relaxed(&freed_before, load_relaxed(&usage.freed_resident));
    return atomic_exchange(&busy_threads, 0);
}
