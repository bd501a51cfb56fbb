/* All that the policy is told. Every field is a number, so that an audit log can be replayed. */
#ifndef MARKUS_POLICY_FACTS_H
#define MARKUS_POLICY_FACTS_H

#include "base/base.h"

#define POLICY_OPTIONS(X) X(ratio) X(floor) X(audit) X(pause_ms) X(young) X(early) X(discount)

/* The process at one moment. */
#define FACTS(X)                                                                     \
    POLICY_OPTIONS(X)                                                                \
    X(time_ns)    /* may be 0 in a question, unless it is `growing` */               \
    X(growing)    /* the heap has just taken fresh pages */                          \
    X(asked)      /* the program has asked for a full audit */                       \
    X(heap_bytes) /* live and quarantined, without the unmapped */                   \
    X(live_bytes)                                                                    \
    X(shrunk_bytes) /* by which that is below its peak since the last audit */       \
    X(idle_bytes)                                                                    \
    X(unmapped_bytes) /* quarantined, without pages */                               \
    X(freed_resident) /* totals: retiring moves bytes from one to the other */       \
    X(freed_unmapped)                                                                \
    X(bookkeeping)   /* the part of freed_resident that stands for retired memory */ \
    X(address_bytes) /* that large blocks may use */                                 \
    X(memory_bytes)  /* that the heap may occupy, under the limits on memory */      \
    X(sealed_blocks) /* quarantined, and each a mapping of its own */                \
    X(history_whole) /* a young audit is possible */                                 \
    X(processors)                                                                    \
    X(markers)                                                                       \
    X(tracker)                                                                       \
    X(snapshots) /* can be marked, for want of a tracker */

/* What came of one audit. */
#define OUTCOME(X)                                                                     \
    X(failed)                                                                          \
    X(cancelled) /* by a call that needed our threads gone */                          \
    X(threads)   /* of the program's */                                                \
    X(signalled_threads)                                                               \
    X(busy_threads) /* those that freed memory since the audit before */               \
    X(mappings)                                                                        \
    X(root_bytes) /* written memory outside the heap */                                \
    X(lone_pages) /* in large blocks, each tracked and copied by itself */             \
    X(scanned_bytes)                                                                   \
    X(skipped_bytes)                                                                   \
    X(armed_bytes)                                                                     \
    X(pointer_free_bytes)                                                              \
    X(released_resident)                                                               \
    X(released_unmapped)                                                               \
    X(sealed_blocks)                                                                   \
    X(held_resident)                                                                   \
    X(live_bytes)                                                                      \
    X(duration_ns)                                                                     \
    X(pause_ns)                                                                        \
    X(scan_ns)                                                                         \
    X(broke)           /* it failed outside the stop */                                \
    X(rewritten_bytes) /* in pages that the program wrote while it was being marked */ \
    X(allocated_bytes) /* meanwhile */                                                 \
    X(waits)           /* of the program's, for the markers */

#define POLICY_FIELD(name) uint64_t name;
struct facts {
    FACTS(POLICY_FIELD)
};
struct outcome {
    OUTCOME(POLICY_FIELD)
};

#endif
