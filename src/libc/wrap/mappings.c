#include "libc/wrap/mappings.h"

#include "audit/audit.h"
#include "base/sys.h"
#include "libc/alloc/malloc.h"
#include "os/guard.h"
#include "os/layout.h"
#include "os/next.h"
#include "os/pages.h"
#include "os/pieces.h"
#include "process/startup.h"
#include "scan/scan.h"
#include "world/remembered.h"
#include "world/tracker.h"

#include <errno.h>
#include <stdarg.h>
#include <sys/mman.h>

/* Another allocator may map memory before libc is ready, and then needs no watching. */
static bool watching(void)
{
    if ((role == ROLE_UNDECIDED && !malloc_is_ours()) || !startup_unless_excluded())
        return false;
    audit_notice_fork(false);
    return true;
}

static bool is_plausible(const void *address, size_t size)
{
    return !((uintptr_t)address & (page_bytes - 1)) && size && (uintptr_t)address + size > size &&
           (uintptr_t)address + size <= PTRDIFF_MAX;
}

/* Returns whether the range is one to keep track of. */
static bool note_change(void *address, size_t size)
{
    if (!watching() || !is_plausible(address, size))
        return false;
    if (layout_overlaps_blocks((uintptr_t)address, size))
        scan_note_tampering((uintptr_t)address, size);
    return true;
}

void *before_mmap(void *address, size_t size, int flags)
{
    if (flags & MAP_FIXED)
        note_change(address, size);
    bool only_a_hint = !(flags & (MAP_FIXED | MAP_FIXED_NOREPLACE));
    return only_a_hint && layout_overlaps_window((uintptr_t)address, size) ? NULL : address;
}

void after_mmap(void *result, size_t size, int protection, int flags)
{
    if (result == MAP_FAILED || !watching())
        return;
    if ((flags & MAP_TYPE) == MAP_PRIVATE && (protection & PROT_WRITE))
        remember_mapping((uintptr_t)result, size);
    else if ((flags & MAP_FIXED) || protection == PROT_NONE)
        forget_mapping((uintptr_t)result, size);
}

bool before_mprotect(void *address, size_t size, int protection)
{
    if (!note_change(address, size))
        return false;
    if (protection == PROT_NONE)
        return forget_mapping((uintptr_t)address, size);
    remember_mapping((uintptr_t)address, size);
    return true;
}

/* A call that failed may have left the range readable. And an audit that came before the call has
 * replaced the record by a listing in which the range was still inaccessible. */
void after_mprotect(bool noted, void *address, size_t size, int protection, long result)
{
    if (noted && (protection != PROT_NONE || result != 0))
        remember_mapping((uintptr_t)address, size);
}

void before_madvise(void *address, size_t size, int advice)
{
    if (advice == MADV_DONTFORK)
        listing_note_dontfork();
    if (advice == ADVICE_GUARD_INSTALL || advice == MADV_DONTFORK || advice == MADV_WIPEONFORK)
        note_change(address, size);
}

static void *remap_in_pieces(struct remap request)
{
    bool locking = !lock_any_held();
    if (locking)
        lock_acquire(&tracker_split_lock);
    long result = pieces_remap(request);
    if (locking)
        lock_release(&tracker_split_lock);
    if (result < 0)
        errno = (int)-result;
    return result < 0 ? MAP_FAILED : (void *)result;
}

/* Hides from the program that the tracker has split its mapping. */
static void *remap_whole(void *address, size_t size, size_t new_size, int flags, void *target)
{
    struct remap request = {(uintptr_t)address, size, new_size, flags, (uintptr_t)target};
    int saved_errno = errno;

    /* Since Linux 6.17 such a move may take the first pieces along, and fail at a tracked one. */
    bool only_moves = flags == (MREMAP_MAYMOVE | MREMAP_FIXED) && size == new_size;
    if (only_moves && tracker_may_have_split() && pieces_are_several(request.start, size) &&
        remap_in_pieces(request) != MAP_FAILED)
        return target;
    errno = saved_errno;
    void *result = NEXT(mremap)(address, size, new_size, flags, target);
    if (result != MAP_FAILED || errno != EFAULT || !tracker_may_have_split())
        return result;
    errno = saved_errno;
    return remap_in_pieces(request);
}

void *watched_mremap(void *address, size_t size, size_t new_size, int flags, void *target)
{
    if (!note_change(address, size))
        return NEXT(mremap)(address, size, new_size, flags, target);
    uint64_t mask = sys_signal_mask(SIG_BLOCK, DEFERRABLE_SIGNALS); /* no jump may skip the end */
    remember_move_begins();
    bool remembered = is_remembered((uintptr_t)address, size);
    void *result = remap_whole(address, size, new_size, flags, target);

    /* Another thread may have mapped the old addresses by now, so they stay remembered until an
     * audit finds them gone. */
    if (remembered && result != MAP_FAILED)
        remember_mapping((uintptr_t)result, new_size);
    remember_move_ends();
    sys_signal_mask(SIG_SETMASK, mask);
    return result;
}

/* What the heap keeps without using it must not be why a limit refuses the program. */
static bool room_was_made(bool failed)
{
    return unlikely(failed) && (errno == ENOMEM || errno == EAGAIN) && watching() &&
           audit_make_room_for_program();
}

EXPORT void *mmap(void *address, size_t size, int protection, int flags, int fd, off_t offset)
{
    address = before_mmap(address, size, flags);
    void *result = NEXT(mmap)(address, size, protection, flags, fd, offset);
    if (room_was_made(result == MAP_FAILED))
        result = NEXT(mmap)(address, size, protection, flags, fd, offset);
    after_mmap(result, size, protection, flags);
    return result;
}

EXPORT void *mmap64(void *, size_t, int, int, int, off_t) __attribute__((alias("mmap")));

EXPORT int munmap(void *address, size_t size)
{
    return WITH_PROTECTION(address, size, PROT_NONE, NEXT(munmap)(address, size));
}

EXPORT int mprotect(void *address, size_t size, int protection)
{
    int result =
        WITH_PROTECTION(address, size, protection, NEXT(mprotect)(address, size, protection));
    if (room_was_made(result && (protection & PROT_WRITE)))
        result =
            WITH_PROTECTION(address, size, protection, NEXT(mprotect)(address, size, protection));
    return result;
}

EXPORT int pkey_mprotect(void *address, size_t size, int protection, int key)
{
    return WITH_PROTECTION(address, size, protection,
                           NEXT(pkey_mprotect)(address, size, protection, key));
}

EXPORT int madvise(void *address, size_t size, int advice)
{
    before_madvise(address, size, advice);
    return NEXT(madvise)(address, size, advice);
}

EXPORT void *mremap(void *address, size_t size, size_t new_size, int flags, ...)
{
    va_list rest;
    va_start(rest, flags);
    void *target = flags & (MREMAP_FIXED | MREMAP_DONTUNMAP) ? va_arg(rest, void *) : NULL;
    va_end(rest);
    void *result = watched_mremap(address, size, new_size, flags, target);
    if (room_was_made(result == MAP_FAILED && (flags & MREMAP_MAYMOVE)))
        result = watched_mremap(address, size, new_size, flags, target);
    return result;
}
