/* The tracker of written pages: userfaultfd's asynchronous write protection, read and re-armed
 * through the pagemap. It sees the kernel's writes too.
 *
 * Its descriptors are in a table that the program does not share, so it cannot close them or see
 * their numbers. Only the thread that opened the tracker may use it.
 * Locks: LOCK_AUDIT, held by that thread or on its behalf. */
#ifndef MARKUS_WORLD_TRACKER_H
#define MARKUS_WORLD_TRACKER_H

#include "world/listing.h"

/* Gives the calling thread descriptors of its own, and proves the tracker with a test write. */
void tracker_open(void);

/* Closes it and forgets everything. With `ours` false, as in a forked child, only forgets. */
void tracker_close(bool ours);

/* These two need no lock. */
bool tracker_is_open(void);
const char *tracker_name(void);

/* The kernel keeps a tracked range as a mapping of its own, apart from neighbours that it would
 * have joined, and may never join them later. Whether that can have happened; needs no lock. */
bool tracker_may_have_split(void);

/* While this is held, the tracker splits nothing. */
INTERNAL struct lock tracker_split_lock;

/* Adds each visible page that may differ from when it was last armed, has never been armed, or was
 * not visible at the last call. Returns why it cannot, or NULL. */
const char *tracker_changes(const struct memory *memory, range_set *changed);

/* Starts to track the mappings that are worth it, and arms the pages of `changed` that are not in
 * `spared`. Adds to `changed` any page that it may have armed. The program may be running. */
const char *tracker_arm(const struct memory *memory, const range_set *spared, range_set *changed);

/* Disarms everything, so that writes stop faulting. */
void tracker_let_go(void);

#endif
