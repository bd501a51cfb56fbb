#include "policy/payoff.h"

#include "audit/history.h"

/* A write fault costs about as much as reading its page this many times. */
enum { FAULT_COST = 4 };
enum { LOSSES_TOLERATED = 4, HEAVY_LOSS = 4, LONGEST_REST = 64 };

struct trial {
    _Atomic unsigned resting; /* full audits to go before the next trial */
    unsigned last_rest, losses;
};

static struct trial young, skipping;

static void score(struct trial *trial, size_t gain, size_t cost, unsigned tolerated)
{
    if (gain >= cost) {
        trial->losses -= trial->losses > 0;
        return;
    }
    if (++trial->losses < tolerated && cost / HEAVY_LOSS < gain)
        return;
    trial->losses = 0;
    trial->last_rest = (unsigned)clamp_size(2 * (size_t)trial->last_rest, 2, LONGEST_REST);
    store_relaxed(&trial->resting, trial->last_rest);
}

static void count_down(struct trial *trial)
{
    store_relaxed(&trial->resting, (unsigned)excess(load_relaxed(&trial->resting), 1));
}

bool payoff_favours_young(void)
{
    return option(young) == YOUNG_AUTO ? !load_relaxed(&young.resting)
                                       : option(young) == YOUNG_ALWAYS;
}

bool payoff_judge(const struct audit *audit)
{
    static bool was_armed;
    size_t faults = audit->armed_bytes * FAULT_COST;
    if (audit->young) {
        /* Full audits read `ratio` bytes for each that they release. */
        size_t released = audit->verdict.unreached_bytes - audit->verdict.unreached_unmapped_bytes;
        score(&young, released * option(ratio), faults + audit->scanned_bytes, LOSSES_TOLERATED);
    } else {
        count_down(&young);
        count_down(&skipping);
        if (was_armed && !payoff_favours_young())
            score(&skipping, audit->skipped_bytes, faults, 1);
    }
    bool much_to_skip = history_pointer_free_bytes() * FAULT_COST > audit->scanned_bytes;
    return was_armed = payoff_favours_young() ||
                       (!audit->young && much_to_skip && !load_relaxed(&skipping.resting));
}
