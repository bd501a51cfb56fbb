/* What the policy has learnt from audits. One thread learns at a time, while any may read. */
#ifndef MARKUS_POLICY_LESSONS_H
#define MARKUS_POLICY_LESSONS_H

#include "policy/costs.h"
#include "policy/facts.h"

/* Positions in one of the totals of freed bytes. */
struct backlog {
    _Atomic size_t audited; /* the total when the last audit began */
    _Atomic size_t old;     /* what young or failed audits have left behind */
};

/* Whether it pays to arm pages, or to keep them armed between audits. Every first write to one
 * faults, so a program that writes widely is better off without. After each failed trial the next
 * waits twice as long. */
struct trial {
    _Atomic unsigned resting; /* full audits to go before the next trial */
    unsigned last_rest, losses;
};

struct lessons {
    struct backlog resident, unmapped;
    struct trial young, skipping;
    struct trial concurrency, repair; /* whether marking beside the program pays, and works */
    _Atomic size_t held_resident, sealed_blocks, work_bytes,
        live_bytes;                 /* as of the last full audit */
    _Atomic size_t bookkeeping;     /* the total when the last audit began */
    _Atomic size_t most_live_bytes; /* that an audit has seen, slowly forgotten */
    _Atomic size_t fixed_bytes;     /* the roots, and what could be scanned in the time of a stop */
    _Atomic size_t penalty_bytes;   /* after a failure, the next try waits for this many frees */
    _Atomic size_t bytes_per_stop;  /* the frees beside which a stop would be cheap */
    _Atomic size_t retired_per_us;
    _Atomic size_t bytes_per_us, bare_stop_us;
    _Atomic uint64_t last_audit_ns, audit_us; /* when it ended, and how long a full one takes */
    _Atomic unsigned busy_threads, other_threads, cancellations;
    _Atomic unsigned signalled_threads, last_signalled_threads; /* by each stop, and by the last */
    _Atomic bool has_tracked;
    bool keep_armed;
};

#define NO_LESSONS_YET .bytes_per_us = SCANNABLE_IN(NS_PER_US), .busy_threads = 1

/* An audit. The mode words of the options and the log are names for these: `inline` is one marker
 * and no rounds, `parallel` several and none, and `concurrent` has rounds. */
struct plan {
    enum urgency {
        URGENCY_NONE,
        URGENCY_DUE,       /* start it */
        URGENCY_OVERDUE,   /* and slow down until it is done */
        URGENCY_DESPERATE, /* free nothing more until it is done */
    } urgency;
    bool binds_all; /* and not only the threads that have freed much */
    unsigned markers;
    unsigned rounds;         /* of marking before the stop, at most */
    size_t last_round_bytes; /* the stop follows a round that read no more */
    bool young;
    bool snapshot; /* its one round comes after the stop, in a copy of the process */
};

/* `facts` are those from which the plan was made. */
void policy_learn(struct lessons *lessons, const struct facts *facts, struct plan plan,
                  const struct outcome *outcome);

/* Threads beyond the number of processors would have been waiting anyway. */
enum { LEAST_PROCESSORS = 2, FEW_THREADS = 4 };
size_t policy_busy_threads(const struct lessons *lessons, const struct facts *facts);

bool policy_favours_young(const struct lessons *lessons, const struct facts *facts);

/* Unless the user has asked for it, by name or with pause_ms=0. */
bool policy_may_decline_concurrency(const struct facts *facts);

#endif
