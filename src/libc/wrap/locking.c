/* mlockall counts and faults in all that is mapped, and pages that it has locked cannot be given
 * back without their addresses. So the heap maps only what it uses, from just before the call. For
 * tags, see runtime/locking.h. */
#include "runtime/locking.h"

#include "audit/audit.h"
#include "audit/limits_watch.h"
#include "os/budget.h"
#include "process/startup.h"

#include <errno.h>
#include <sys/mman.h>

/* Ends either call. */
static int note_locking(bool locked, long result)
{
    store_relaxed(&budget.locked, locked);
    if (role == ROLE_SERVING)
        limits_watch(true, audit_is_possible);
    if (result)
        errno = (int)-result;
    return result ? -1 : 0;
}

EXPORT int mlockall(int flags)
{
    bool was_locked = atomic_exchange(&budget.locked, true);
    if (role == ROLE_SERVING)
        audit_make_room(0, true, false);
    long result = locking_lock_all(flags);
    return note_locking(was_locked || !result, result);
}

EXPORT int munlockall(void)
{
    return note_locking(false, locking_unlock_all());
}
