/* Stopping a thread by a signal. It parks in the handler, with its registers in the frame.
 *
 * The signal is glibc's own for setuid, which programs can neither block nor replace through libc.
 * A delivery is ours if the thread is THREAD_REQUESTED, and otherwise goes on to whoever else
 * handles it. Locks: LOCK_AUDIT, with the gate shut. */
#ifndef MARKUS_WORLD_PARKING_H
#define MARKUS_WORLD_PARKING_H

#include "world/threads.h"

/* Must precede the requests of each stop, and own_threads_follow. Locks: LOCK_STEP suffices. */
bool parking_prepare(void);

/* Asks a thread that is THREAD_HELD to park. Returns 0 or -errno. */
long parking_request(struct thread *thread);

/* Asks again, if the signal may have gone astray. */
void parking_repeat(struct thread *thread);

/* Has up to `most` of the threads that are parked run `work`, each on a stack of ours. The second
 * returns when all that took it up are done. */
void parking_offer(void (*work)(void), unsigned most);
void parking_withdraw(void);

#endif
