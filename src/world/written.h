/* Which pages the process has written. Locks: LOCK_AUDIT. */
#ifndef MARKUS_WORLD_WRITTEN_H
#define MARKUS_WORLD_WRITTEN_H

#include "world/listing.h"

/* Adds those of `ranges` that it may have. Returns why it cannot, or NULL. */
const char *written_pages(const struct memory *memory, const range_set *ranges, range_set *found);

/* Gives every written page of the process, and returns true, if they all lie in `places`. That
 * takes no listing: the kernel counts a process's own pages, and if as many are found, there is
 * none elsewhere. Only with the program stopped. */
bool written_all_within(const struct memory *memory, const range_set *places, range_set *found);

/* Takes out the pages whose reading would wait for the program's userfaultfd. If that cannot be
 * told, the set fails. May take a descriptor. */
void written_drop_missing(range_set *ranges);

/* The program serves faults itself, so reading a page that does not exist could wait for ever.
 * Locks: none. */
void written_note_userfaultfd(void);
bool written_faults_are_served(void);

#endif
