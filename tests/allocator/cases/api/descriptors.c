/* The part of compat/lowest_fd.c that holds where no thread can hide our descriptors, as under
 * qemu-user: an audit may take the lowest free number, but it gives it back. */
#include "table.h"
#include <markus.h>

static void *sleep_for_good(void *unused)
{
    for (;;)
        pause();
    return unused;
}

CASE_WITH(audits_keep_no_descriptor, "syscalls=basic")
{
    start(sleep_for_good, NULL);
    must(close(STDIN_FILENO) == 0);
    for (int round = 0; round < 10; round++) {
        churn(8 * MIB);
        must(markus_audit() == 0);
        int fd = dup(STDERR_FILENO);
        check(fd == STDIN_FILENO, "dup() gave %d: something else took descriptor 0", fd);
        must(close(fd) == 0);
    }
}
