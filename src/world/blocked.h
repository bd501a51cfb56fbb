/* Threads that are blocked outside the gate: in an inline system call, inside glibc, or on a disk.
 *
 * If such a thread has not run from before a scan until after it, it was as good as stopped. Its
 * registers are unknown, but can point only to blocks that were allocated before it last ran: see
 * audit/elders.h.
 *
 * Its processor clock is the cheap way to tell that it has run. But the kernel takes time that a
 * hypervisor has stolen off that clock, which can therefore stand still under a running thread.
 *
 *   Invariant: a thread is left alone only with a second witness: the kernel's count of its turns
 * on a processor, or a signal of ours that it has yet to take.
 *
 * Locks: LOCK_AUDIT and LOCK_REGISTRY. */
#ifndef MARKUS_WORLD_BLOCKED_H
#define MARKUS_WORLD_BLOCKED_H

#include "world/threads.h"

/* Which of them are worth a signal, to learn their registers. */
enum curiosity {
    CURIOUS_OF_NONE, /* but those that keep waking */
    CURIOUS_OF_NEW,  /* much is at stake in this audit: also those that have just gone to sleep */
    CURIOUS_OF_OLD,  /* much waits for them: also every one that a signal cannot disturb */
    CURIOUS_OF_ALL   /* the program has asked for all the memory that can be had */
};

/* Begins a stop, and returns its number. They rise from 1. */
uint64_t blocked_next_stop(enum curiosity curiosity);

/* Sets watch.left_alone for each thread that `wanted` picks, and forgets those that have gone. */
void blocked_judge(bool (*wanted)(const struct thread *));

/* The same for threads that do not answer their signal. */
enum excuse {
    EXCUSE_WAITING, /* it is seen in a call that may take long */
    EXCUSE_BLOCKED, /* or in a page fault, or on one of the kernel's locks */
    EXCUSE_STILL    /* or it is just not running */
};
void blocked_excuse(bool (*wanted)(const struct thread *), enum excuse excuse);

/* Whether it has run since it was last looked at, and does not now: it may be in a new call. */
bool blocked_may_have_changed(const struct thread *thread);

/* Whether both witnesses say that none of those that were left alone has run. */
bool blocked_verify(bool (*wanted)(const struct thread *), bool exposed);

/* Whether it has run with our signal pending, and so is not just waiting for a processor. */
bool blocked_ignores_request(const struct thread *thread);

/* The thread is about to be signalled. */
void blocked_note_request(struct thread *thread);

#endif
