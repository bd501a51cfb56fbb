/* A large block that finds no fit takes over the pages of shorter, idle ones. */
#include "table.h"
#include <markus.h>

static NOINLINE void leave_stale_writes(size_t size)
{
    void *block = filled(size, 1);
    free(block);
    memset(opaque(block), 2, size);
}

CASE(stale_write_does_not_reach_calloc)
{
    for (size_t size = 300 * KIB; size < 900 * KIB; size += 20 * KIB) {
        leave_stale_writes(size);
        opaque(filled(64 * KIB, 1));
        must(markus_audit() == 0 && markus_audit() == 0);
        check(holds(opaque(calloc(2, size)), 2 * size, 0), "a stale write reached calloc");
    }
}

/* The short block is cut from recycled pages, and leaves too few for the next long one. */
CASE(short_blocks_do_not_strand_long_ones)
{
    size_t before = status_bytes("VmRSS:"); /* An emulator's own memory counts too. */
    for (int round = 0; round < 12; round++) {
        void *first = filled(8 * MIB, 1);
        opaque(filled(300 * KIB, 1));
        void *second = filled(8 * MIB, 1);
        free(first);
        free(second);
    }
    size_t growth = status_bytes("VmHWM:") - before;
    check(growth < 23 * MIB, "the peak rose by %zu MiB", growth / MIB);
}
