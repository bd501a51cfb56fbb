/* The shares of the one budget for memory that is resident and not live. The policy sets them, and
 * the heap keeps to them. Each is X(name, until the policy has been asked). */
#ifndef MARKUS_BASE_ALLOWANCES_H
#define MARKUS_BASE_ALLOWANCES_H

#include "base/base.h"

#define ALLOWANCES(X)                                                                    \
    X(idle_bytes, 1 * MIB)      /* free pages, while the heap takes fresh ones */        \
    X(recycled_bytes, 64 * MIB) /* the same, kept for large blocks that are in demand */ \
    X(batch_bytes, 0)           /* fresh pages that are faulted in ahead of use */       \
    X(ring_bytes, 0)            /* the chunks of one thread */                           \
    X(all_rings_bytes, 0)                                                                \
    X(chunk_bytes, 0) /* the length of a chunk of small blocks */                        \
    X(abandoned_chunks, 0)                                                               \
    X(report_bytes, 64 * KIB) /* that a thread allocates or frees before it says so */   \
    X(row_bytes, 0)           /* the idle large blocks of one length that a thread takes at once */

#endif
