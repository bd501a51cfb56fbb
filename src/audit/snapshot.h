/* Marking in a copy of the process, where a filter refuses the tracker. The stop forks, the child
 * reads the heap and the large mappings while the program runs, and its hits are struck off here.
 *
 * Invariant: each page of the roots is read as it was during the stop: by the stop itself, or by a
 * child that has checked that fork gave it that page.
 *
 * Only for the auditor, unless stated. Locks: LOCK_AUDIT. */
#ifndef MARKUS_AUDIT_SNAPSHOT_H
#define MARKUS_AUDIT_SNAPSHOT_H

#include "audit/roots.h"

/* Gives the calling thread descriptors of its own, if snapshots can serve. */
void snapshot_open(void);

/* Also in a new process, for whoever takes over. */
void snapshot_close(void);

/* Locks: none. */
bool snapshot_is_possible(void);

/* During the stop, with faults borrowed. Takes the child's share out of the roots' pages, if there
 * can be a child. */
void snapshot_take(struct roots *roots, size_t chosen_bytes);

/* Waits for the child, if there is one, and strikes off what it has found, unless that is not
 * `wanted`. Returns why the marking is not whole, or NULL. */
const char *snapshot_finish(bool wanted);

/* Ends the child, which must not outlive an exec or keep rights that the program gives up. For any
 * thread. Locks: LOCK_STEP. */
void snapshot_dismiss(void);

#endif
