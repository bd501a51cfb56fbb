/* One audit: why it is made, what it is to do, and what came of it. */
#ifndef MARKUS_AUDIT_RECORD_H
#define MARKUS_AUDIT_RECORD_H

#include "policy/lessons.h"

struct audit {
    struct facts facts;
    struct plan plan;
    struct outcome outcome;
    const char *failure; /* NULL if the audit finished */
    bool stop_failed, without_proc;
    size_t chosen_bytes, held_bytes;
};

#endif
