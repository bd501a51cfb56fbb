/* Records where a few blocks are allocated and freed, at no cost to the fast paths. A sample is
 * taken when malloc is on its slow path anyway. A small block is then marked as watched, which
 * sends its free down the slow path too. Locks: none needed. */
#ifndef MARKUS_DIAGNOSE_SAMPLES_H
#define MARKUS_DIAGNOSE_SAMPLES_H

#include "format/finding.h"
#include "heap/block.h"

INTERNAL THREAD_LOCAL int32_t slow_calls_until_sample;

COLD void samples_take(const void *block, const void *caller);
COLD void samples_note_free(struct block block, const void *caller);

/* For each block that the slow path hands out, and each that it is about to free. */
static inline void samples_allocated(const void *block, const void *caller)
{
    if (unlikely(--slow_calls_until_sample < 0))
        samples_take(block, caller);
}

static inline void samples_freeing(struct block block, const void *caller)
{
    if (unlikely(block.watched | block.large))
        samples_note_free(block, caller);
}

/* Fills in the stacks that are known. */
void samples_recall(struct block block, struct finding *finding);

#endif
