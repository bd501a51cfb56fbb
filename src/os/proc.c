#include "os/proc.h"

#include "base/sys.h"

/* A refusal may pass, as when a process that has changed its user makes itself dumpable again. */
enum { BITS_PER_REFUSAL = 3, MOST_REFUSALS = 6 };

int proc_open(const char *path, struct refusals *refusals)
{
    if (refusals->tries_to_skip) {
        refusals->tries_to_skip--;
        return -EACCES;
    }
    int fd = sys_open(path, O_RDONLY);
    bool refused = fd == -EACCES || fd == -EPERM;
    refusals->in_a_row = refused ? (unsigned)min_size(refusals->in_a_row + 1, MOST_REFUSALS) : 0;
    refusals->tries_to_skip = (1U << BITS_PER_REFUSAL * refusals->in_a_row) - 1;
    return fd;
}
