/* The program's threads: those that have shown themselves, and those found in /proc. */
#ifndef MARKUS_WORLD_THREADS_H
#define MARKUS_WORLD_THREADS_H

#include "base/lock.h"

#include <pthread.h>
#include <sys/types.h>
#include <ucontext.h>

/* Records are reused but never unlinked, so that a signal handler can search without a lock. */
struct thread {
    _Atomic pid_t id;           /* 0 if the record is unused */
    _Atomic bool requested;     /* our signal is on its way */
    _Atomic uint32_t parked_in; /* the stop in which `context` is valid */
    const ucontext_t *context;
    bool inert;         /* runs none of the program's code: it has exited, or is the kernel's */
    pthread_t handle;   /* 0 if it has not shown itself */
    size_t stack_bytes; /* 0 if unknown */
    struct thread *_Atomic next_in_bucket;
    struct thread *next;
};

INTERNAL struct lock registry_lock;

/* Includes unused records. Locks: LOCK_REGISTRY. */
INTERNAL struct thread *all_threads;

/* Safe in a signal handler. */
struct thread *thread_find(pid_t id);

/* Records the calling thread. `stack_bytes` may be 0. Locks: none held. */
void threads_add_caller(size_t stack_bytes);

/* How many threads the kernel counts, ours included, or 0 if /proc does not say. Takes no
 * descriptor. */
size_t threads_count_in_proc(void);

enum discovery { DISCOVERY_DONE, DISCOVERY_FAILED, DISCOVERY_MEANINGLESS };

/* Records the threads that /proc lists and we did not know. Locks: LOCK_AUDIT, LOCK_REGISTRY. */
enum discovery threads_discover(void);

/* A record outlives its thread, whose id may since have gone to one of ours. Drops such records.
 * Locks: LOCK_AUDIT, LOCK_REGISTRY. */
void threads_forget_own(void);

/* In a new process, where only the caller is left. */
void threads_forget_others(void);

#endif
