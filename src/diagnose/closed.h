/* Modules that dlclose has unloaded. Recorded stacks still pass through them, and another module
 * may have come to lie in their place. So a report moves each of them, and its frames, to addresses
 * of its own, far above any real one. Locks: the loader's, to write; none, to read. */
#ifndef MARKUS_DIAGNOSE_CLOSED_H
#define MARKUS_DIAGNOSE_CLOSED_H

#include "format/finding.h"

/* Around dlclose. They cost nothing until a stack has been recorded. */
void closed_prepare(void);
void closed_settle(void);

/* Rises whenever a module has gone. */
uint64_t closed_era(void);

/* The address that stands for a frame which was recorded in `era`. */
uint64_t closed_relocate(uint64_t frame, uint64_t era);

/* Steps through those modules, at their new addresses. *next begins as 0. */
bool closed_next(size_t *next, struct finding_module *module);

#endif
