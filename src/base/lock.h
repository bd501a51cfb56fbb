/* Locks that need no set-up and no memory. A thread that waits for one can still be stopped. */
#ifndef MARKUS_BASE_LOCK_H
#define MARKUS_BASE_LOCK_H

#include "base/base.h"

/* A thread may take a lock only if it holds none of a later rank. Debug builds check. */
enum lock_rank {
    LOCK_AUDIT,    /* one piece of long work at a time: see os/work.h */
    LOCK_STEP,     /* one step of it, or a call that must not meet one */
    LOCK_REGISTRY, /* what the wrappers have recorded: threads, mappings, added roots */
    LOCK_CACHES,   /* the list of thread caches */
    LOCK_CLASS,    /* the spans of one size class that no thread owns; taken in address order */
    LOCK_MAPPING,  /* mapping more of a zone, and growing its tables */
    LOCK_ZONE,     /* one zone's extents; in address order, and not around a system call */
    LOCK_BERTHS,   /* the rings' addresses */
    LOCK_WORKLIST, /* freed blocks that markers have yet to scan */
    LOCK_ARENA,    /* the allocator's own memory */
    LOCK_RANKS
};

struct lock {
    _Atomic uint32_t word;
    enum lock_rank rank;
};

#define LOCK_OF_RANK(its_rank) \
    {                          \
        .rank = (its_rank)     \
    }

void lock_acquire(struct lock *lock);
bool lock_try(struct lock *lock);
bool lock_acquire_within(struct lock *lock, uint64_t timeout_ns);
void lock_release(struct lock *lock);

/* For a thread that has jumped out of taking, holding or releasing the only lock of its rank. */
void lock_abandon(struct lock *lock);

/* Whether this thread holds a lock of that rank. True inside a signal handler that interrupted
 * the holder, which must then not wait. */
bool lock_held(enum lock_rank rank);
bool lock_held_from(enum lock_rank first_rank);
#define lock_any_held() lock_held_from(LOCK_AUDIT)

/* Has this thread call `breathe` now and then while it waits for a lock, or stop doing so. */
void lock_breathe_with(void (*breathe)(void));

/* For a new process: frees the lock and returns true if its holder was another thread. The caller's
 * own hold stays, since a signal handler that forks returns to code that will release it. */
bool lock_break(struct lock *lock);

#endif
