#include "os/guard.h"

#include "base/sys.h"
#include "os/aliases.h"
#include "os/budget.h"
#include "os/pages.h"

#include <sys/mman.h>

static bool unmark(uintptr_t start, size_t size)
{
    return sys_pages(madvise, start, size, ADVICE_GUARD_REMOVE) == 0;
}

/* An emulator may accept the advice and ignore it. A real guard empties its page. */
static bool guards_work(uintptr_t page)
{
    enum { UNKNOWN, WORKING, MISSING };
    static _Atomic int guards;
    if (load_relaxed(&guards) != UNKNOWN)
        return load_relaxed(&guards) == WORKING;
    volatile char *byte = (volatile char *)page, before = *byte;
    *byte = 1;
    bool accepted = sys_pages(madvise, page, page_bytes, ADVICE_GUARD_INSTALL) == 0;
    if (accepted && !unmark(page, page_bytes))
        return true;
    bool emptied = !*byte;
    if (accepted)
        store_relaxed(&guards, emptied ? WORKING : MISSING);
    if (!emptied)
        *byte = before;
    return emptied;
}

static bool mark(uintptr_t start, size_t size)
{
    long result =
        guards_work(start) ? sys_pages(madvise, start, size, ADVICE_GUARD_INSTALL) : -EINVAL;
    if (result == -ENOMEM || result == -EINTR)
        unmark(start, size); /* some guards may be in place */
    return result == 0;
}

static bool map_sealed(uintptr_t start, size_t size)
{
    return sys_pages(mmap, start, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1,
                     0) >= 0;
}

void guard_seal_shut(uintptr_t start, size_t size)
{
    if (!map_sealed(start, size))
        pages_discard(start, size);
    budget_spend(ON_SEALED, 1);
}

enum guard guard_install(uintptr_t start, size_t size, bool vacate)
{
    if (is_aliased(start)) /* it would cover one alias of sixteen */
        return GUARD_NONE;
    if (vacate && budget_allows(ON_SEALED) && map_sealed(start, size)) {
        budget_spend(ON_SEALED, 1);
        return GUARD_SEALED;
    }
    if (mark(start, size))
        return GUARD_MARKED;
    if (vacate || !budget_allows(ON_GUARDS) || !guard_shut(start, size, true))
        return GUARD_NONE;
    budget_spend(ON_GUARDS, 1);
    return GUARD_MAPPED;
}

bool guard_shut(uintptr_t start, size_t size, bool shut)
{
    return !sys_pages(mprotect, start, size, shut ? PROT_NONE : PROT_READ | PROT_WRITE);
}

bool guard_remove(uintptr_t start, size_t size, enum guard guard)
{
    /* Unlike a new mapping, mprotect works when the process has none to spare. */
    bool removed = guard == GUARD_NONE ||
                   (guard == GUARD_MARKED ? unmark(start, size) : guard_shut(start, size, false)) ||
                   pages_renew(start, size);
    if (removed && guard >= GUARD_MAPPED)
        budget_spend(guard == GUARD_MAPPED ? ON_GUARDS : ON_SEALED, -1);
    return removed;
}
