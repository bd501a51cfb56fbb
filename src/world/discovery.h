/* Finding the threads that have not shown themselves, such as those that glibc starts.
 * Locks: LOCK_AUDIT and LOCK_REGISTRY. */
#ifndef MARKUS_WORLD_DISCOVERY_H
#define MARKUS_WORLD_DISCOVERY_H

#include "base/base.h"

#include <sys/types.h>

/* How many threads the kernel counts, ours included, or 0 if /proc does not say. Takes no
 * descriptor. */
size_t discovery_count(void);

enum discovery { DISCOVERY_DONE, DISCOVERY_FAILED, DISCOVERY_MEANINGLESS };

/* Records the threads that we did not know, of which there seem to be `missing`. */
enum discovery discover_threads(size_t missing);

/* These take a descriptor. The first is whether a thread has exited or is the kernel's own. */
bool discovery_finds_inert(pid_t id);
bool discovery_finds_emulator(void);

#endif
