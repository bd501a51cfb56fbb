/* A freed block is wiped, so a pointer that is read from one is null, and the crash comes a few
 * instructions later. This looks back from such a crash for the freed block. */
#ifndef MARKUS_DIAGNOSE_HINDSIGHT_H
#define MARKUS_DIAGNOSE_HINDSIGHT_H

#include "base/arch.h"

/* An address in the freed block that was probably used, or 0. */
uintptr_t hindsight_freed_address(const ucontext_t *context);

#endif
