/* Finds what still points to a freed block of the debugging heap. */
#ifndef MARKUS_DIAGNOSE_HOLDERS_H
#define MARKUS_DIAGNOSE_HOLDERS_H

#include "diagnose/machine.h"
#include "format/finding.h"
#include "os/ranges.h"

/* Fills in the holders of the finding's block. The calling thread's stack begins at `frame`, and
 * `ours` is left out. Gives up after a few seconds. Call it during a halt. */
void holders_find(struct finding *finding, struct frame frame, struct range ours);

#endif
