/* Marking: looks for pointers to the candidates. Unless it sets audit->failure, each candidate that
 * was pointed to at one instant, while the program was stopped, has been struck off.
 * Locks: LOCK_AUDIT. */
#ifndef MARKUS_AUDIT_MARK_H
#define MARKUS_AUDIT_MARK_H

#include "audit/record.h"
#include "audit/roots.h"

/* Stops the program, reads its registers and the pages that roots_stop finds, and lets it go on. */
void mark_in_stop(struct audit *audit, page_finder *find_pages);

/* Chooses the candidates too, and reads nearly everything while the program runs. Only for the
 * thread that has the tracker open. */
void mark_concurrently(struct audit *audit);

/* The same by a snapshot, for the thread that has those open. */
void mark_by_snapshot(struct audit *audit);

/* Threads that are waiting for the markers, and so leave their processors to them. */
INTERNAL _Atomic unsigned mark_waiters;
INTERNAL _Atomic size_t mark_waits; /* how often one has, in all */

#endif
