/* Reads memory through a kernel, in slices that the markers share.
 * Locks: LOCK_AUDIT, unless stated. */
#ifndef MARKUS_SCAN_SCAN_H
#define MARKUS_SCAN_SCAN_H

#include "os/ranges.h"
#include "scan/kernel.h"

struct scan {
    /* Whether the program is stopped. If so, faults must be borrowed, and what faults is passed
     * over. If not, all but the spans is copied through the kernel, since it may vanish. */
    bool stopped;

    unsigned threads;
    const _Atomic unsigned *waiters; /* if not NULL, one more marker works while it is not 0 */
    scan_kernel *(*wrap_kernel)(scan_kernel *chosen); /* if not NULL, returns the one to run */

    /* The part of the span zone that is ours. Only slots in use are read there. */
    const range_set *spans;

    const range_set *absent; /* if not NULL, pages that do not exist, and that a read would map */

    range_set *unread;       /* gains what could not be read */
    range_set *pointer_free; /* if not NULL, gains what held no pointer into the heap */

    unsigned helpers; /* how many of the program's parked threads may join in */

    /* If not NULL, held blocks that have lost their pages are read where this finds new ones,
     * instead of being emptied again. */
    page_sieve *keep_written;
};

/* Also follows the freed blocks that it reaches. Returns false if it ran out of
 * memory or was given up. Adds to the statistics bytes_scanned and scan_us. */
bool scan_ranges(const struct scan *scan, const range_set *ranges);

/* The program is about to protect or unmap heap pages. Returns once no marker can trip over them.
 * Locks: none. */
void scan_note_tampering(uintptr_t start, size_t size);

/* Locks: none. */
const char *scan_kernel_name(void);

#endif
