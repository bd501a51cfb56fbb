#include "os/guard.h"

#include "base/sys.h"
#include "os/pages.h"

#include <sys/mman.h>

/* Each costs up to two of the kernel's 65,530 mappings. */
enum { MOST_MAPPED_GUARDS = 4096 };

static _Atomic size_t mapped_guards;

enum guard guard_install(uintptr_t start, size_t size)
{
    if (pages_guard(start, size))
        return GUARD_MARKED;
    if (add_relaxed(&mapped_guards, 1) < MOST_MAPPED_GUARDS &&
        sys(mprotect, start, size, PROT_NONE) == 0)
        return GUARD_MAPPED;
    add_relaxed(&mapped_guards, -1);
    return GUARD_NONE;
}

bool guard_remove(uintptr_t start, size_t size, enum guard guard)
{
    if (guard == GUARD_NONE)
        return true;
    bool removed = guard == GUARD_MARKED ? pages_unguard(start, size)
                                         : sys(mprotect, start, size, PROT_READ | PROT_WRITE) == 0;
    if (!removed && !pages_renew(start, size))
        return false;
    add_relaxed(&mapped_guards, guard == GUARD_MAPPED ? -1 : 0);
    return true;
}
