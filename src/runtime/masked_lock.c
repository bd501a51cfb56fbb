#include "runtime/masked_lock.h"

#include "base/report.h"
#include "base/sys.h"

#include <sys/mman.h>

#define NAP_NS (20 * NS_PER_US)

/* A holder in another process is a thread that a fork left behind, unless this is a vfork child. */
enum { NAPS_FOR_ANOTHER_PROCESS = 2000 };

static _Atomic pid_t holder;

uint64_t masked_lock_acquire(void)
{
    uint64_t signal_mask = sys_signal_mask(SIG_BLOCK, ALL_BUT_SIGSYS);
    pid_t process = sys_getpid(), expected = 0;
    for (unsigned naps = 0; !atomic_compare_exchange_strong(&holder, &expected, process); naps++) {
        sys_nap(NAP_NS);
        if (expected == process || naps < NAPS_FOR_ANOTHER_PROCESS)
            expected = 0;
    }
    return signal_mask;
}

void masked_lock_release(uint64_t signal_mask)
{
    store_release(&holder, 0);
    sys_signal_mask(SIG_SETMASK, signal_mask);
}

void *table_memory(size_t size)
{
    long start = sys(mmap, 0, size, PROT_READ | PROT_WRITE,
                     MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (start < 0)
        report_fatal("cannot map %zu bytes for guarded variables: %s", size,
                     report_error_name(start));
    sys(madvise, start, size, MADV_NOHUGEPAGE);
    return (void *)start;
}
