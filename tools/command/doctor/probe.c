#include "probe.h"

#include <dlfcn.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common/support.h"
#include "markus.h"

/* The command is not linked with the library. */
#define LIBRARY_FUNCTION(name) ((__typeof__(&(name)))dlsym(RTLD_DEFAULT, #name))

enum { ROUNDS = 8, BLOCKS_PER_ROUND = 4096, VICTIM_SIZE = 48, FORGED = 'A' };

/* Volatile, so that the compiler neither sees the bug nor removes it. */
static void (*volatile release)(void *) = free;
static volatile char *volatile dangling;

static void audit(void)
{
    __typeof__(&markus_audit) function = LIBRARY_FUNCTION(markus_audit);
    if (function)
        function();
}

/* Frees a block, fills the heap with forged blocks of its size, and looks through the old pointer.
 * The audits between rounds give the library every chance to release the block by mistake. */
static bool attack_succeeds(void)
{
    static char *forged[BLOCKS_PER_ROUND];
    dangling = needed(calloc(1, VICTIM_SIZE));
    release((void *)dangling);

    bool succeeded = false;
    for (int round = 0; round < ROUNDS && !succeeded; round++) {
        audit();
        for (size_t i = 0; i < COUNT_OF(forged); i++)
            forged[i] = memset(needed(malloc(VICTIM_SIZE)), FORGED, VICTIM_SIZE);
        succeeded = dangling[VICTIM_SIZE / 2] == FORGED;
        for (size_t i = 0; i < COUNT_OF(forged); i++) {
            release(forged[i]);
            forged[i] = NULL;
        }
    }
    return succeeded;
}

static bool lacks_tracker(bool snapshots_do)
{
    const char *tracker = LIBRARY_FUNCTION(markus_feature)("tracker");
    return strcmp(tracker, "none") == 0 || (!snapshots_do && strcmp(tracker, "snapshots") == 0);
}

/* The library only finds this out when it first needs the tracker, and then does without. */
static void note_if_untracked(const char *name, const char *needy_value, bool snapshots_do)
{
    char value[16];
    if (LIBRARY_FUNCTION(markus_get_option)(name, value, sizeof value) == 0 &&
        strcmp(value, needy_value) == 0 && lacks_tracker(snapshots_do))
        printf("markus: %s=%s needs a write tracker, and there is none here\n", name, value);
}

void probe_run(void)
{
    printf("attack=%s\n", attack_succeeds() ? "succeeded" : "prevented");
    if (!LIBRARY_FUNCTION(markus_version))
        return;
    struct markus_stats stats;
    LIBRARY_FUNCTION(markus_get_stats)(&stats, sizeof stats);
    printf("reclaimed=%s\n", stats.bytes_released ? "yes" : "no");
    printf("active=%s\n", LIBRARY_FUNCTION(markus_is_active)() ? "yes" : "no");
    printf("version=%s\n", LIBRARY_FUNCTION(markus_version)());
    for (size_t i = 0; i < COUNT_OF(features); i++) {
        const char *value = LIBRARY_FUNCTION(markus_feature)(features[i].name);
        if (value)
            printf("%s=%s\n", features[i].name, value);
    }
    note_if_untracked("audit", "concurrent", true);
    note_if_untracked("young", "1", false);
}
