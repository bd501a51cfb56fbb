#include "policy/lessons.h"

#include "base/options.h"

enum { FAULT_IN_SCANS = COST_WRITE_FAULT / COST_PAGE_SCANNED };

/* Rests are counted in audits, and end soon enough to notice that the program has changed. */
enum { LOSSES_TOLERATED = 4, HEAVY_LOSS = 4, LONGEST_REST = 64 };
enum { FIRST_REST_FROM_CONCURRENCY = 16, LONGEST_REST_FROM_CONCURRENCY = 256 };
enum { REWRITTEN_PER_ALLOCATED = 3 }; /* what allocating and freeing would write by themselves */

/* Busy threads should run for so many times as long as they stand still. */
enum { TIME_PER_PAUSE = 32 };

/* Bounds on measurements, so that one odd audit changes little. */
enum { LEAST_BYTES_PER_US = 8000, MOST_BYTES_PER_US = 32000, MOST_BARE_STOP_US = 15000 };
#define TIMED_FROM_BYTES (16 * MIB)

#define FIRST_PENALTY_BYTES (1 * MIB)
#define MOST_PENALTY_BYTES (32 * MIB)

static size_t doubled(size_t value, size_t first, size_t most)
{
    return clamp_size(2 * value, first, most);
}

static size_t blended(size_t estimate, size_t measured)
{
    return (3 * estimate + measured) / 4;
}

static void rest(struct trial *trial, unsigned first, unsigned most)
{
    trial->resting = trial->last_rest = (unsigned)doubled(trial->last_rest, first, most);
}

static void score(struct trial *trial, size_t gain, size_t cost, unsigned tolerated)
{
    if (gain >= cost) {
        trial->losses -= trial->losses > 0;
    } else if (++trial->losses >= tolerated || cost / HEAVY_LOSS >= gain) {
        trial->losses = 0;
        rest(trial, 2, LONGEST_REST);
    }
}

size_t policy_busy_threads(const struct lessons *lessons, const struct facts *facts)
{
    return min_size(lessons->busy_threads, max_size(facts->processors, LEAST_PROCESSORS));
}

bool policy_favours_young(const struct lessons *lessons, const struct facts *facts)
{
    return facts->young == YOUNG_AUTO ? !lessons->young.resting : facts->young == YOUNG_ALWAYS;
}

bool policy_may_decline_concurrency(const struct facts *facts)
{
    return facts->audit == AUDIT_AUTO && facts->young != YOUNG_ALWAYS && facts->pause_ms;
}

static void judge_arming(struct lessons *lessons, const struct facts *facts, bool young,
                         const struct outcome *outcome)
{
    size_t faults = outcome->armed_bytes * FAULT_IN_SCANS;
    if (young) {
        /* Full audits read `ratio` bytes for each that they release. */
        score(&lessons->young, outcome->released_resident * facts->ratio,
              faults + outcome->scanned_bytes, LOSSES_TOLERATED);
    } else {
        lessons->young.resting -= lessons->young.resting > 0;
        lessons->skipping.resting -= lessons->skipping.resting > 0;
        if (lessons->keep_armed && !policy_favours_young(lessons, facts))
            score(&lessons->skipping, outcome->skipped_bytes, faults, 1);
    }
    bool much_to_skip = outcome->pointer_free_bytes * FAULT_IN_SCANS > outcome->scanned_bytes;
    lessons->keep_armed = policy_favours_young(lessons, facts) ||
                          (!young && much_to_skip && !lessons->skipping.resting);
    lessons->has_tracked = true;
}

/* Where the pages that are written follow the bytes that are allocated, so do the faults. Scattered
 * writes are dear once their faults cost more than the scan. A program that had to wait for the
 * markers would have made that many, and has had its pause in pieces. */
static void judge_concurrency(struct lessons *lessons, struct plan plan,
                              const struct outcome *outcome)
{
    /* A fork takes long too where there are no huge pages. */
    bool in_vain = plan.snapshot && outcome->pause_ns * plan.markers * 2 > outcome->scan_ns;
    bool scattered = outcome->rewritten_bytes > outcome->allocated_bytes * REWRITTEN_PER_ALLOCATED;
    size_t faults = outcome->rewritten_bytes * FAULT_IN_SCANS;
    size_t work = outcome->scanned_bytes + outcome->skipped_bytes;
    bool dear = outcome->waits || faults > excess(work, outcome->rewritten_bytes);
    if (in_vain || (scattered && dear)) {
        rest(&lessons->concurrency, FIRST_REST_FROM_CONCURRENCY, LONGEST_REST_FROM_CONCURRENCY);
        lessons->keep_armed = false;
    } else {
        lessons->concurrency.last_rest /= 2;
    }
}

static void judge_mode(struct lessons *lessons, const struct facts *facts, struct plan plan,
                       const struct outcome *outcome)
{
    if (!plan.rounds) {
        lessons->concurrency.resting -= lessons->concurrency.resting > 0;
        lessons->repair.resting -= lessons->repair.resting > 0;
    } else if (outcome->broke) { /* memory may have been short, or /proc be gone for good */
        rest(&lessons->repair, 1, LONGEST_REST);
    } else if (!outcome->failed) {
        lessons->repair.last_rest = 0;
        if (!plan.snapshot)
            judge_arming(lessons, facts, plan.young, outcome);
        if (!plan.young && !facts->asked && policy_may_decline_concurrency(facts))
            judge_concurrency(lessons, plan, outcome);
    }
}

static void settle(struct backlog *backlog, size_t total, bool all_considered, size_t released)
{
    size_t waiting = backlog->old + excess(total, backlog->audited);
    backlog->audited = total;
    backlog->old = all_considered ? 0 : excess(waiting, released);
}

static void learn_costs(struct lessons *lessons, struct plan plan, const struct outcome *outcome)
{
    lessons->held_resident = outcome->held_resident;
    lessons->sealed_blocks = outcome->sealed_blocks;
    lessons->work_bytes = outcome->scanned_bytes + outcome->skipped_bytes;
    lessons->live_bytes = outcome->live_bytes;
    lessons->fixed_bytes = outcome->root_bytes +
                           SCANNABLE_IN(lessons->signalled_threads * (size_t)COST_THREAD_STOPPED +
                                        outcome->mappings * COST_MAPPING_LISTED +
                                        outcome->lone_pages * COST_LONE_PAGE);
    if (plan.rounds)
        return;
    size_t bare_us = excess(outcome->pause_ns, outcome->scan_ns) / NS_PER_US;
    lessons->bare_stop_us = blended(lessons->bare_stop_us, min_size(bare_us, MOST_BARE_STOP_US));
    size_t speed = outcome->scanned_bytes / (outcome->scan_ns / NS_PER_US + 1);
    if (plan.markers == 1 && outcome->scanned_bytes >= TIMED_FROM_BYTES)
        lessons->bytes_per_us = blended(lessons->bytes_per_us,
                                        clamp_size(speed, LEAST_BYTES_PER_US, MOST_BYTES_PER_US));
}

static void learn_rate(struct lessons *lessons, const struct facts *facts,
                       const struct outcome *outcome)
{
    size_t waited_us = excess(facts->time_ns, lessons->last_audit_ns) / NS_PER_US + 1;
    size_t bytes_per_us = excess(facts->freed_resident, lessons->resident.audited) / waited_us;
    lessons->retired_per_us =
        blended(lessons->retired_per_us,
                excess(facts->freed_unmapped, lessons->unmapped.audited) / waited_us);
    size_t pause_us = min_size(outcome->pause_ns / NS_PER_US, MOST_BARE_STOP_US);
    lessons->bytes_per_stop =
        blended(lessons->bytes_per_stop, bytes_per_us * pause_us * TIME_PER_PAUSE);
}

enum { AUDITS_TO_FORGET = 128 };

void policy_learn(struct lessons *lessons, const struct facts *facts, struct plan plan,
                  const struct outcome *outcome)
{
    bool finished = !outcome->failed && !outcome->cancelled, whole = finished && !plan.young;
    learn_rate(lessons, facts, outcome);
    settle(&lessons->resident, facts->freed_resident, whole, outcome->released_resident);
    settle(&lessons->unmapped, facts->freed_unmapped, whole, outcome->released_unmapped);
    lessons->bookkeeping = facts->bookkeeping;
    lessons->cancellations = outcome->cancelled ? lessons->cancellations + 1 : 0;
    if (outcome->cancelled)
        return;

    /* Threads that came and went were never busy at the same time. */
    lessons->busy_threads =
        (unsigned)max_size(min_size(outcome->busy_threads, outcome->threads), 1);
    lessons->other_threads = (unsigned)excess(outcome->threads, 1);
    /* A thread that waits costs next to nothing, and one signal serves for the whole wait. */
    lessons->signalled_threads =
        (unsigned)min_size(outcome->signalled_threads, lessons->last_signalled_threads);
    lessons->last_signalled_threads = (unsigned)outcome->signalled_threads;
    size_t most = lessons->most_live_bytes;
    lessons->most_live_bytes = max_size(most - most / AUDITS_TO_FORGET, facts->live_bytes);
    if (whole)
        learn_costs(lessons, plan, outcome);
    judge_mode(lessons, facts, plan, outcome);
    lessons->penalty_bytes =
        finished ? 0 : doubled(lessons->penalty_bytes, FIRST_PENALTY_BYTES, MOST_PENALTY_BYTES);
    lessons->last_audit_ns = facts->time_ns + outcome->duration_ns;
    if (!plan.young)
        lessons->audit_us = blended(lessons->audit_us, outcome->duration_ns / NS_PER_US);
}
