/* What one audit is asked to do, and what came of it. */
#ifndef MARKUS_AUDIT_OUTCOME_H
#define MARKUS_AUDIT_OUTCOME_H

#include "base/options.h"
#include "heap/quarantine.h"

struct audit {
    enum audit_mode mode; /* never AUDIT_AUTO */
    bool young;
    unsigned markers;
    uint64_t patience_ns; /* with a thread that is slow to stop */

    const char *failure; /* NULL if the audit finished */
    bool stop_failed, without_proc;
    size_t mappings, threads;
    size_t chosen_bytes, scanned_bytes, skipped_bytes, armed_bytes;
    size_t root_bytes; /* written memory outside the heap, and as much again as the stop costs */
    struct verdict verdict;
    uint64_t began_ns, duration_ns, pause_ns, scan_us;
};

#endif
