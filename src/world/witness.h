/* What /proc says about one thread. Each of these takes a descriptor for a moment, and may change
 * errno. Locks: LOCK_AUDIT. */
#ifndef MARKUS_WORLD_WITNESS_H
#define MARKUS_WORLD_WITNESS_H

#include "base/arch.h"

#include <sys/types.h>

/* A process that has given up root cannot see the calls. Only a blocked thread fills in `call`. */
enum sight { SIGHT_HIDDEN, SIGHT_RUNNING, SIGHT_BLOCKED };
enum sight witness_call(pid_t id, struct system_call *call);

/* Where in the kernel the thread sleeps. Any process can see this. */
enum channel {
    CHANNEL_NONE, /* it is not known to sleep */
    CHANNEL_OTHER,
    CHANNEL_FUTEX,
    CHANNEL_UNTIMED, /* for a pipe, a counter, a timer or a child, none of which has a timeout */
    CHANNEL_PEER     /* for a socket or a terminal */
};
enum channel witness_channel(pid_t id);

/* How often the thread has been given a processor, or 0 if that is not known. */
uint64_t witness_turns(pid_t id);

#endif
