/* Lets a higher layer take part in audits. Each member may be NULL, and is set only at start-up.
 * Locks: all are called under LOCK_AUDIT. */
#ifndef MARKUS_AUDIT_OBSERVER_H
#define MARKUS_AUDIT_OBSERVER_H

#include "scan/kernel.h"

struct observer {
    /* Is given the kernel that a scan has chosen, and returns the one to run. With this, no thread
     * of ours starts, so every scan runs on one thread while the program is stopped. */
    scan_kernel *(*wrap_kernel)(scan_kernel *chosen);

    /* Around the marking of the quarantine, but not around a census. */
    void (*marking_begins)(void);
    void (*marking_ends)(bool finished);
};

INTERNAL struct observer observer;

#endif
