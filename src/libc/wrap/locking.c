/* See runtime/locking.h. */
#include "runtime/locking.h"

#include "base/base.h"

#include <errno.h>
#include <sys/mman.h>

static int with_errno(long result)
{
    if (result)
        errno = (int)-result;
    return result ? -1 : 0;
}

EXPORT int mlockall(int flags)
{
    return with_errno(locking_lock_all(flags));
}

EXPORT int munlockall(void)
{
    return with_errno(locking_unlock_all());
}
