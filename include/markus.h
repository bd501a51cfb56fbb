/* markus: a malloc that reuses a freed block only when nothing points to it.
 *
 * A program needs none of this to be protected: preloading or linking the library is enough.
 * Every function is thread-safe, and none may be called from a signal handler. */
#ifndef MARKUS_H
#define MARKUS_H

#include <stddef.h>
#include <stdint.h>

#define MARKUS_VERSION "0.1.0"

#ifdef __cplusplus
extern "C" {
#endif

/* The version of the library that is loaded, in the form of MARKUS_VERSION. */
const char *markus_version(void);

/* Nonzero if markus is serving this process's malloc. */
int markus_is_active(void);

/* What this process can use for "kernel" (the scan), "tracker" (of written pages), "guards"
 * (guard pages) or "marker" (libgc and its version). NULL for any other name. */
const char *markus_feature(const char *name);

/* Every statistic, as X(name, meaning). Later versions only add to the end. */
#define MARKUS_STATS(X)                                                                  \
    X(audits, "audits that finished")                                                    \
    X(parallel_audits, "audits that ran on the markers, concurrent ones included")       \
    X(concurrent_audits, "audits that marked while the program ran")                     \
    X(young_audits, "audits that read only recently written pages")                      \
    X(abandoned_audits, "audits that could not finish, and released nothing")            \
    X(audits_without_proc, "audits that relied on remembered threads or mappings")       \
    X(bytes_freed, "bytes that the program has freed")                                   \
    X(bytes_released, "freed bytes that audits have cleared for reuse")                  \
    X(bytes_held, "freed bytes that audits last found pointed to")                       \
    X(bytes_quarantined, "freed bytes that are not reusable yet")                        \
    X(bytes_unmapped, "quarantined bytes whose pages have gone back to the kernel")      \
    X(bytes_live, "bytes in blocks that are allocated")                                  \
    X(bytes_unreferenced, "live bytes that nothing pointed to at the last census")       \
    X(bytes_purged, "idle bytes given back to the kernel")                               \
    X(bytes_scanned, "bytes that audits have read")                                      \
    X(bytes_skipped, "bytes left unread because they were pointer-free and unwritten")   \
    X(scan_us, "elapsed time spent scanning")                                            \
    X(pauses, "times that the program was stopped")                                      \
    X(pause_total_us, "time for which the program was stopped")                          \
    X(pause_max_us, "the longest stop")                                                  \
    X(throttled_us, "time outside stops that threads spent waiting for markus")          \
    X(markers, "threads that shared the last parallel audit")                            \
    X(audit_us, "elapsed time that audits took, pauses included")                        \
    X(wait_max_us, "the longest that a thread waited for markus, or made an audit")      \
    X(signals, "threads that stops have had to signal")                                  \
    X(contexts, "allocation contexts that --protect=pools has kept apart")               \
    X(context_pools, "pools that those have opened")                                     \
    X(shared_contexts, "groups in which contexts past a thread's limit share addresses") \
    X(bytes_retired, "freed bytes whose pages were taken away afterwards, without an audit")

struct markus_stats {
#define MARKUS_STATS_FIELD(name, meaning) uint64_t name;
    MARKUS_STATS(MARKUS_STATS_FIELD)
#undef MARKUS_STATS_FIELD
};

/* Fills `stats`; pass sizeof *stats as `size`. Returns how many bytes the library knew how to
 * fill, and zeroes the rest, so that programs and libraries of different ages work together. */
size_t markus_get_stats(struct markus_stats *stats, size_t size);

/* Audits the whole quarantine and waits for the result. Returns 0, or -1 with errno set to
 * EAGAIN if the audit could not finish. */
int markus_audit(void);

/* Writes an option's value as text. Returns 0, or -1 with errno set to ENOENT (no such option)
 * or ERANGE (`size` is too small). */
int markus_get_option(const char *name, char *value, size_t size);

/* Changes an option. Returns 0, or -1 with errno set to ENOENT (no such option), EINVAL (a bad
 * value) or EPERM (the option can be set only at start-up). */
int markus_set_option(const char *name, const char *value);

/* A program may define this to give its own defaults, in the syntax of MARKUS_OPTIONS, which
 * overrides them. It runs before constructors do, and must not allocate. */
__attribute__((visibility("default"))) const char *markus_default_options(void);

enum markus_state {
    MARKUS_NOT_OURS = 0, /* not inside a live or quarantined block */
    MARKUS_LIVE = 1,
    MARKUS_QUARANTINED = 2
};

/* The state of the block that `address` points into. */
enum markus_state markus_block_state(const void *address);

/* Like malloc, for data that holds no pointer to a heap block. Audits never read the block, so
 * its bytes cannot keep a freed block in quarantine. realloc preserves this; free releases it. */
__attribute__((malloc, alloc_size(1))) void *markus_malloc_noscan(size_t size);

/* Makes audits read a range that they would leave out, such as a shared mapping. Returns 0, or
 * -1 with errno set to EINVAL (an empty or wrapping range) or ENOMEM. */
int markus_add_root(const void *start, size_t size);

/* Undoes one markus_add_root with the same arguments. Returns 0, or -1 with errno set to ENOENT. */
int markus_remove_root(const void *start, size_t size);

#ifdef __cplusplus
}
#endif

#endif
