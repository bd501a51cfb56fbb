/* The statistics in words, as `stats=summary` prints them at exit and `markus stats` meanwhile.
 * Nothing here allocates. */
#ifndef MARKUS_FORMAT_SUMMARY_H
#define MARKUS_FORMAT_SUMMARY_H

#include "markus.h"

#include <stdbool.h>

/* `markus run --stats` puts the program's process id here. Other processes then print a summary
 * only if they have audited, or a script's every helper would bury the one that matters. */
#define SUMMARY_PID_VARIABLE "MARKUS_MAIN_PID"

enum { SUMMARY_BYTES = 1024 };

struct summary {
    struct markus_stats stats;
    uint64_t elapsed_us;
    uint64_t resident_bytes, peak_bytes; /* 0 if unknown */
    uint64_t shared_bytes;               /* of those resident, in shared memory */
    bool debugging;                      /* the heap is that of debug=1 */
};

/* Takes the sizes from the text of /proc/PID/status. */
void summary_read_memory(struct summary *summary, const char *status);

/* Those count a page of the debugging heap once for each block in it. This corrects them, from the
 * text of /proc/PID/smaps_rollup, which does not know the peak. */
void summary_count_views_once(struct summary *summary, const char *rollup);

/* Writes indented lines, each with its newline. */
void summary_write(const struct summary *summary, char text[static SUMMARY_BYTES]);

/* An amount with its unit, to three figures: "1.50 GiB", "12.3 ms", "4.25%". */
struct amount {
    char text[32];
};

struct amount amount_of_bytes(uint64_t bytes);
struct amount amount_of_time(uint64_t us);
struct amount amount_of_share(uint64_t part, uint64_t whole);

#endif
