/* Stopping the program. Each thread is dealt with in the first of these ways that applies:
 *
 *   held     it is in a gated call, and is kept from coming back (world/gate.h)
 *   unknown  it is blocked elsewhere, and is watched in case it runs (world/blocked.h)
 *   parked   it is running, or its registers are wanted, and it is signalled (world/parking.h)
 *
 * So an unknown thread may run during a stop, which is then void, and the kernel may complete a
 * call. Locks: LOCK_AUDIT and LOCK_REGISTRY. */
#ifndef MARKUS_WORLD_STOP_H
#define MARKUS_WORLD_STOP_H

#include "os/scheduling.h"
#include "world/blocked.h"

struct stop {
    const char *failure; /* NULL if every thread is accounted for */
    bool confirmed;      /* by /proc, which also knows the threads that we were not told of */
    bool exposed;        /* a thread could see a descriptor being taken: see os/unseen.h */
    size_t held, unknown, parked;
    size_t busy; /* of the parked threads, those that were running */

    /* Stops are numbered. No unknown thread has run since the one called `still_since`. */
    uint64_t number, still_since;
    uint64_t began_ns;
    bool raised;
    struct scheduling own;
};

/* `patience_ns` is how long it may go without progress. Whatever the outcome, stop_end must
 * follow. */
struct stop stop_begin(uint64_t patience_ns, enum curiosity curiosity);

struct thread_view {
    struct range registers, vectors; /* empty if unknown */
    uintptr_t stack_pointer;         /* or some address in its stack, or 0 */
};

/* Returns false unless this is another thread of the program's, which the stop accounts for. */
bool stop_view(const struct thread *thread, struct thread_view *view);

bool stop_is_made_by(const struct thread *thread);

/* Whether some unknown thread was first seen still after the one stop, and by the other. */
bool stop_has_unknown_since(uint64_t after, uint64_t by);

/* Why what has been read since stop_begin is worthless, or NULL. */
const char *stop_verify(const struct stop *stop);

/* Returns the length of the pause, and adds it to the statistics. Needs only LOCK_AUDIT. */
uint64_t stop_end(const struct stop *stop);

/* Instead of that, in a child that was made during the stop. */
void stop_forget(const struct stop *stop);

#endif
