#include "runtime/locking.h"

#include "base/sys.h"
#include "diagnose/images.h"
#include "heap/span.h"
#include "os/aliases.h"
#include "os/protections.h"

#include <sys/mman.h>

struct progress {
    bool on_fault, any;
    long error;
};

/* Like mlockall, this minds the limit, but not a page that cannot be filled. */
static void lock_range(struct progress *progress, uintptr_t start, size_t size)
{
    if (!progress->error && !(progress->error = sys(mlock2, start, size, MLOCK_ONFAULT)) &&
        !progress->on_fault)
        sys(mlock, start, size);
}

static void lock_mapping(const struct mapping *mapping, void *context)
{
    struct progress *progress = context;
    size_t size = mapping->end - mapping->start;
    progress->any = true;
    if (progress->error || mapping->special || is_aliased(mapping->start) ||
        (intptr_t)mapping->start < 0)
        return;
    lock_range(progress, mapping->start, size);
    if (progress->error && sys(msync, mapping->start, size, MS_ASYNC) == -ENOMEM)
        progress->error = 0; /* another thread has unmapped it */
}

static void set_locking(bool locking)
{
    lock_acquire(&zones_mapping_lock);
    aliases.locking = locking;
    lock_release(&zones_mapping_lock);
}

long locking_unlock_all(void)
{
    long error = sys(munlockall, 0);
    if (protects(tags) && !error)
        set_locking(false);
    return error;
}

long locking_lock_all(int flags)
{
    if (!protects(tags) || !(flags & (MCL_CURRENT | MCL_FUTURE)) ||
        flags & ~(MCL_CURRENT | MCL_FUTURE | MCL_ONFAULT))
        return sys(mlockall, flags);
    struct progress progress = {.on_fault = flags & MCL_ONFAULT};
    if (flags & MCL_FUTURE) {
        set_locking(true);
        progress.error = sys(mlockall, flags & ~MCL_CURRENT);
    } else if (aliases.locking) {
        locking_unlock_all(); /* nothing else makes the kernel forget MCL_FUTURE */
    }
    if (flags & MCL_CURRENT) {
        lock_range(&progress, aliases.start, load_acquire(&span_zone.top));
        images_each_mapping(lock_mapping, &progress);
        if (!progress.any) /* there is no /proc */
            progress.error = sys(mlockall, flags);
    }
    if (progress.error)
        locking_unlock_all();
    return progress.error;
}
