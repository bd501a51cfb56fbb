/* Making a call of the program's while audits keep out of its way. Safe in a signal handler, and
 * for a handler to jump out of. */
#ifndef MARKUS_PROCESS_EXCLUSION_H
#define MARKUS_PROCESS_EXCLUSION_H

#include "base/base.h"

#include <pthread.h>

enum exclusion_kind {
    EXCLUDE_NOTHING,
    EXCLUDE_STEPS,   /* any audit waits between two of its steps, so no thread is stopped */
    EXCLUDE_THREADS, /* no audit is under way, and our threads have ended */
};

struct exclusion {
    enum exclusion_kind kind;
    struct _pthread_cleanup_buffer on_jump;
};

void exclusion_begin(struct exclusion *exclusion, enum exclusion_kind kind);
void exclusion_end(struct exclusion *exclusion);

/* Lasts until the end of the block. */
#define EXCLUDE(kind)                                                   \
    __attribute__((cleanup(exclusion_end))) struct exclusion exclusion; \
    exclusion_begin(&exclusion, kind)

#endif
