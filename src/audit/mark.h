/* Marking: looks for pointers to the candidates. Unless it sets audit->failure, each candidate that
 * was pointed to at one instant, while the program was stopped, has been struck off.
 * Locks: LOCK_AUDIT. */
#ifndef MARKUS_AUDIT_MARK_H
#define MARKUS_AUDIT_MARK_H

#include "audit/record.h"
#include "audit/roots.h"

/* Adds the pages that a stop has to read to `pages`. Returns why it cannot, or NULL. */
typedef const char *page_finder(const struct roots *roots, range_set *pages);

/* Stops the program, reads its registers and those pages, and lets it go on. */
void mark_in_stop(struct audit *audit, page_finder *find_pages);

/* Finds all of them. */
page_finder mark_every_page;

/* Chooses the candidates too, and reads nearly everything while the program runs. Only for the
 * thread that has the tracker open. */
void mark_concurrently(struct audit *audit);

/* Threads that are waiting for the markers, and so leave their processors to them. */
INTERNAL _Atomic unsigned mark_waiters;

INTERNAL const char mark_out_of_memory[];

#endif
