/* The fences of spans with MTE: a slot's tag is its number, so the 15 on either side have others.
 */
#ifndef MARKUS_RUNTIME_MTE_FENCES_H
#define MARKUS_RUNTIME_MTE_FENCES_H

#include "heap/span.h"

INTERNAL const struct fences mte_fences;

/* Reports the access through a tagged address that has failed its check, if it was to a span. */
void mte_fences_report(uintptr_t tagged, bool write);

#endif
