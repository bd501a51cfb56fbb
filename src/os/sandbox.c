#include "os/sandbox.h"

#include "base/options.h"
#include "base/sys.h"

#include <sys/prctl.h>

static _Atomic bool filter_seen, has_broker;

static bool is_filtered(void)
{
    /* EINVAL means a kernel without seccomp; any other error comes from a filter. */
    long mode = load_relaxed(&filter_seen) ? 0 : sys(prctl, PR_GET_SECCOMP);
    if (mode != 0 && mode != -EINVAL)
        sandbox_note_filter();
    return load_relaxed(&filter_seen);
}

bool sandbox_allows_extras(void)
{
    return option(syscalls) == SYSCALLS_AUTO ? !is_filtered() : option(syscalls) == SYSCALLS_ALL;
}

void sandbox_note_filter(void)
{
    store_relaxed(&filter_seen, true);
}

void sandbox_note_broker(void)
{
    store_relaxed(&has_broker, true);
}

bool sandbox_is_brokered(void)
{
    return load_relaxed(&has_broker) && load_relaxed(&filter_seen);
}
