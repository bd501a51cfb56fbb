/* The ledger of one run of `markus debug`: a file that the command and every process of the run
 * have mapped. A process maps it as it starts, and so can still report a bug when it has given up
 * its rights and descriptors, or has entered a sandbox. The command trusts nothing that it reads
 * there.
 *
 * It lasts only for the run, so both sides are of one release. It is sparse, and nothing in it is
 * used twice, but for the launches. */
#ifndef MARKUS_FORMAT_LEDGER_H
#define MARKUS_FORMAT_LEDGER_H

#include <stdatomic.h>
#include <stdint.h>

/* Paths that lead to the file, separated by colons. */
#define LEDGER_VARIABLE "MARKUS_DEBUG_RUN"
#define LEDGER_MAGIC "markus-ledger 1"

enum {
    LEDGER_LAUNCHES = 1 << 14,
    LEDGER_PATH_BYTES = 248,
    LEDGER_FINDINGS = 1 << 16,
    LEDGER_TEXT_BYTES = 48 << 20,
};

/* Whoever starts a program lists it, and the program strikes itself off once it is being checked.
 * What is left at the end has escaped. */
enum launch_state {
    LAUNCH_VACANT,
    LAUNCH_FILLING,
    LAUNCH_UNHEARD,
    LAUNCH_LET_GO, /* it was given another ledger, or none */
    LAUNCH_EXCLUDED,
    LAUNCH_OWN_MALLOC,
    LAUNCH_DEBUG_OFF,
};

struct ledger_launch {
    int32_t pid; /* 0 if it is not known, as for posix_spawn */
    char path[LEDGER_PATH_BYTES];
};

struct ledger_text {
    uint32_t start, length;
};

enum finding_state { FINDING_FILLING, FINDING_POSTED, FINDING_ANSWERED };

struct ledger_finding {
    _Atomic uint32_t state;
    uint32_t suppressed;
    struct ledger_text record; /* as finding.h describes it */
    struct ledger_text report; /* the command's answer; empty if there was no room */
};

struct ledger {
    char magic[sizeof LEDGER_MAGIC];
    uint64_t stderr_device, stderr_inode; /* the command's */
    _Atomic uint32_t closed;              /* nobody answers any more */
    _Atomic int32_t checked;              /* processes */
    _Atomic int32_t unposted;             /* bugs that were met, and have no record yet */
    _Atomic uint32_t launch_count;        /* past the capacity if some could not be listed */
    _Atomic uint32_t finding_count;       /* the same */
    _Atomic uint64_t text_used;
    _Atomic uint8_t launch_states[LEDGER_LAUNCHES];
    struct ledger_launch launches[LEDGER_LAUNCHES];
    struct ledger_finding findings[LEDGER_FINDINGS];
    char text[LEDGER_TEXT_BYTES];
};

/* Returns an empty text if the ledger is full. */
struct ledger_text ledger_add_text(struct ledger *ledger, const char *text, uint64_t length);

/* The bytes of a text, or NULL if it is not within the ledger. They have no terminator. */
const char *ledger_text_at(const struct ledger *ledger, struct ledger_text text);

/* Returns its index, or -1 if the list is full. */
int ledger_add_launch(struct ledger *ledger, const char *path, int32_t pid,
                      enum launch_state state);
uint32_t ledger_launch_count(const struct ledger *ledger);

#endif
