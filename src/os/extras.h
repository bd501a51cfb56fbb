/* The system calls beyond the basic list of docs/manual/system-calls.md, in groups that are used
 * together, and the two ways of learning which groups a seccomp filter allows. */
#ifndef MARKUS_OS_EXTRAS_H
#define MARKUS_OS_EXTRAS_H

#include "base/base.h"

#include <sys/ioctl.h>

/* Newer than some supported headers. */
enum { ADVICE_POPULATE_WRITE = 23 };
#define PAGEMAP_SCAN_IOCTL _IOWR('f', 16, uint64_t[12])
#define PROCMAP_QUERY_IOCTL _IOWR('f', 17, uint64_t[13])

enum extra {
    EXTRA_MOVE = 1 << 0,
    EXTRA_POPULATE = 1 << 1,
    EXTRA_PAGEMAP_SCAN = 1 << 2,
    EXTRA_LIMITS = 1 << 3,
    EXTRA_AFFINITY = 1 << 4,
    EXTRA_SIGNAL_STACK = 1 << 5,
    EXTRA_RESTART = 1 << 6,
    EXTRA_BARRIER = 1 << 7,
    EXTRA_OWN_DESCRIPTORS = 1 << 8,
    EXTRA_TRACKER = 1 << 9,
    EXTRA_SNAPSHOT = 1 << 10,
    EXTRA_SCHEDULING = 1 << 11,
    EXTRA_TIMEOUTS = 1 << 12,
    EXTRA_REPORTS = 1 << 13,
    EXTRA_MINCORE = 1 << 14,

    /* Whether no filter can have been added since: see sandbox.c. */
    EXTRA_NO_NEW_PRIVS_UNSET = 1 << 15,

    /* Any call at all, which holds only without a filter. */
    EXTRA_ANYTHING = 1 << 16,
    EVERY_EXTRA = 2 * EXTRA_ANYTHING - 1,
};

/* Reads the struct sock_fprog that the program is about to install, at any address. A group whose
 * fate depends on more than we know of its calls counts as refused. */
unsigned extras_allowed_by(uintptr_t program);

/* Tries the calls in a child process, which a filter may kill, leaving no core file.
 * Locks: LOCK_AUDIT, with signals blocked. */
unsigned extras_try(void);

#endif
