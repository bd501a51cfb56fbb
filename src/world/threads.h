/* The program's threads: those that have shown themselves, and those that were discovered. */
#ifndef MARKUS_WORLD_THREADS_H
#define MARKUS_WORLD_THREADS_H

#include "base/arch.h"
#include "base/lock.h"
#include "os/ranges.h"
#include "os/scheduling.h"
#include "world/witness.h"

#include <pthread.h>
#include <sys/types.h>

/* A thread sets and clears the first two, but may clear neither while it is THREAD_HELD. */
enum {
    THREAD_WAITING = 1,  /* in a gated call, with its registers in `frame` and `vectors` */
    THREAD_PARKED = 2,   /* in our signal handler, with its registers in `context` */
    THREAD_HELD = 4,     /* by the stop that is under way */
    THREAD_REQUESTED = 8 /* our signal is on its way */
};

/* What stops have learnt about a thread that is outside the gate: see world/blocked.h. */
struct watch {
    uint64_t clock_ns;        /* its processor time */
    uint64_t since_ns;        /* when that was first read, */
    uint64_t since;           /* and in which stop */
    uint64_t signalled_at_ns; /* its processor time when the signal that it owes was sent */
    enum { SEEN_RUNNING, SEEN_STILL, SEEN_IN_CALL } seen;
    enum channel channel;
    uint64_t turns; /* on a processor, if it has been seen to be blocked since that was read */
    uint32_t waits; /* the thread's count of them at the last stop that held it */
    _Atomic bool restless; /* it was running when last caught */
    bool keeps_time;       /* the call that our handler is finishing would outlast another signal */
    bool left_alone;       /* by this stop */
    _Atomic bool in_call;  /* `call` is the one that our signal will interrupt */
    struct system_call call;
};

/* Records are reused but never unlinked, so that a signal handler can search without a lock. */
struct thread {
    _Atomic pid_t id; /* 0 if the record is unused */
    _Atomic uint32_t state;
    const struct gated_call *waits_in;
    uintptr_t frame;
    void *_Atomic vectors;   /* NULL while it has no company, and so needs no gate */
    volatile uint32_t waits; /* how often they have been overwritten */
    const ucontext_t *context;
    _Atomic bool unqueued; /* the request was sent in a way that can lose it */
    bool raised;           /* by this stop, from `own` priority */
    struct scheduling own;

    bool inert;         /* runs none of the program's code: it has exited, or is the kernel's */
    pthread_t handle;   /* an address in its stack, not to be followed; 0 if unknown */
    size_t stack_bytes; /* 0 if unknown */
    _Atomic uintptr_t alternate_start, alternate_end; /* the program's stack for signals */
    struct watch watch;
    struct thread *_Atomic next_in_bucket;
    struct thread *next;
};

INTERNAL struct lock registry_lock;

/* Includes unused records. Locks: LOCK_REGISTRY, to keep it from changing. */
INTERNAL struct thread *_Atomic all_threads;

#define for_each_thread(each)                                                       \
    for (struct thread *each = load_acquire(&all_threads); each; each = each->next) \
        if (load_relaxed(&each->id))

/* The caller's record, or NULL. */
INTERNAL THREAD_LOCAL struct thread *this_thread;

/* Safe in a signal handler. */
struct thread *thread_find(pid_t id);

/* Records the calling thread. `stack_bytes` may be 0. Locks: none held. */
void threads_add_caller(size_t stack_bytes);

/* The caller is about to start a thread, and must use the gate from now on. Locks: none held, or
 * LOCK_AUDIT. */
void threads_expect_company(void);

/* The calling thread has begun to end. */
void threads_note_leaving(void);

/* The rest needs LOCK_REGISTRY. */

/* NULL when out of memory. */
struct thread *threads_add(pid_t id);

/* Gives a thread that had no company room for its vector registers. */
void thread_equip(struct thread *thread);

/* Forgets a thread that has gone, or marks it inert if it lingers as the first one does. Returns
 * whether it may still run the program's code. */
bool thread_check_on(struct thread *thread);

/* A record outlives its thread, whose id may since have gone to one of ours. Drops such records.
 * Locks: LOCK_AUDIT too. */
void threads_forget_own(void);

/* In a new process, where only the caller is left. */
void threads_forget_others(void);

#endif
