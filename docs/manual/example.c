/* Shows that a freed block stays in quarantine while a pointer to it remains. */
#include <inttypes.h>
#include <markus.h>
#include <stdio.h>
#include <stdlib.h>

static void *volatile dangling;

const char *markus_default_options(void)
{
    return "ratio=8";
}

int main(void)
{
    if (!markus_is_active()) {
        fputs("markus is not serving malloc\n", stderr);
        return 1;
    }
    dangling = malloc(100);
    free(dangling);
    markus_audit();
    // NOLINTNEXTLINE(clang-analyzer-unix.Malloc): only the address is used.
    int held = markus_block_state(dangling) == MARKUS_QUARANTINED;

    struct markus_stats stats;
    markus_get_stats(&stats, sizeof stats);
    printf("markus %s: the block is %s after %" PRIu64 " audit\n", markus_version(),
           held ? "still quarantined" : "released", stats.audits);
    return 0;
}
