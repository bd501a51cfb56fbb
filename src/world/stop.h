/* Stopping the program. Each thread parks in a signal handler, with its registers in the frame.
 *
 * The signal is glibc's own for setuid, which programs can neither block nor replace through libc.
 * A delivery is ours if the thread's `requested` flag is set, and otherwise goes on to glibc.
 * Locks: LOCK_AUDIT and LOCK_REGISTRY. */
#ifndef MARKUS_WORLD_STOP_H
#define MARKUS_WORLD_STOP_H

#include "world/threads.h"

struct stop {
    const char *failure; /* NULL if every thread has stopped */
    bool confirmed;      /* by /proc, which also knows the threads that we were not told of */
    size_t parked;
    uint64_t began_ns;
};

/* Whatever the outcome, stop_end must follow. */
struct stop stop_begin(uint64_t patience_ns);

/* The registers of a thread that is parked now, or NULL. */
const ucontext_t *stop_context_of(const struct thread *thread);

/* Returns the length of the pause, and adds it to the statistics. Needs only LOCK_AUDIT. */
uint64_t stop_end(const struct stop *stop);

#endif
