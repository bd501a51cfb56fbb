/* What is known about a block, in whichever heap. Safe in a signal handler and under any lock:
 * where an answer would mean a long wait, there is none. */
#ifndef MARKUS_DIAGNOSE_PROVENANCE_H
#define MARKUS_DIAGNOSE_PROVENANCE_H

#include "format/finding.h"
#include "harden/notes.h"

struct placed provenance_block_around(uintptr_t address);

/* Fills in the block around an address, and its stacks if they were recorded. */
void provenance_recall(uintptr_t address, struct finding *finding);

#endif
