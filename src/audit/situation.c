#include "audit/situation.h"

#include "audit/history.h"
#include "base/options.h"
#include "heap/usage.h"
#include "os/budget.h"
#include "os/limits.h"
#include "world/tracker.h"

#define ADDRESS_LIMIT_RECHECK_BYTES (16 * MIB)

struct lessons lessons = {NO_LESSONS_YET};
_Atomic unsigned running_markers = 1;

static _Atomic unsigned period = 1, busy_threads;

static size_t address_bytes(size_t freed_unmapped)
{
    static _Atomic size_t asked_at, limit = SIZE_MAX;
    if (excess(freed_unmapped, load_relaxed(&asked_at)) >= ADDRESS_LIMIT_RECHECK_BYTES) {
        store_relaxed(&asked_at, freed_unmapped);
        store_relaxed(&limit, limits_address_bytes());
    }
    return min_size(large_zone.capacity, load_relaxed(&limit));
}

void situation_gather(struct facts *facts)
{
#define FROM_OPTION(name) .name = option(name),
    *facts = (struct facts){
        POLICY_OPTIONS(FROM_OPTION).heap_bytes = usage_heap_bytes(),
        .live_bytes = usage_live_bytes(),
        .idle_bytes = usage_idle_bytes(),
        .unmapped_bytes = load_relaxed(&usage.unmapped),
        .freed_resident = load_relaxed(&usage.freed_resident),
        .freed_unmapped = load_relaxed(&usage.freed_unmapped),
        .address_bytes = address_bytes(load_relaxed(&usage.freed_unmapped)),
        .revoked_blocks = budget_spent(ON_REVOKED),
        .history_whole = history_is_whole(),
        .processors = limits_processors(),
        .markers = load_relaxed(&running_markers),
        .tracker = tracker_is_open(),
    };
}

void situation_count_as_busy(void)
{
    static THREAD_LOCAL unsigned counted_in;
    if (unlikely(counted_in != load_relaxed(&period))) {
        counted_in = load_relaxed(&period);
        add_relaxed(&busy_threads, 1);
    }
}

unsigned situation_take_busy_threads(void)
{
    add_relaxed(&period, 1);
    return atomic_exchange(&busy_threads, 0);
}
