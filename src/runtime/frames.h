/* The red zones around locals on the machine's stack: see format/frame_format.h.
 * Locks: none needed. Safe in a signal handler. */
#ifndef MARKUS_RUNTIME_FRAMES_H
#define MARKUS_RUNTIME_FRAMES_H

#include "runtime/trespass.h"

/* For an address that frames_may_hold. Returns whether it is on the stack that the caller runs on,
 * and then sets *room: see UNGUARDED, which an access that is plainly in order gets too. */
bool frames_room(struct access access, size_t *room);

/* Reports an access that leaves a local of fixed size on the stack of any thread but that. */
void frames_check_other_stacks(struct access access);

ALWAYS_INLINE bool frames_may_hold(uintptr_t address)
{
    char here;
    return address - (uintptr_t)&here < FRAMES_REACH_BYTES;
}

#endif
