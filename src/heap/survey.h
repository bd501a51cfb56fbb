/* The heap as ranges of addresses, for an audit that must know what to read. Locks: LOCK_AUDIT. */
#ifndef MARKUS_HEAP_SURVEY_H
#define MARKUS_HEAP_SURVEY_H

#include "os/ranges.h"

/* Takes the zones' locks, so that the answer holds until survey_end. `spans` gets the part of the
 * span zone that is ours and mapped; `hidden`, the large blocks that need no scan. */
void survey_begin(range_set *spans, range_set *hidden);
void survey_end(void);

/* Takes out the first pages of freed blocks that are shut in their rows, where a read would fault.
 * The program must be stopped. */
void survey_drop_shut(range_set *pages);

/* Adds all that the zones have mapped. Only during a survey. */
void survey_add_mapped(range_set *set);

/* Adds every block that is live or quarantined. Not during a survey. Returns false if it cannot. */
bool survey_occupied(range_set *set);

#endif
