/* The one test of a range of memory, into which each protection plugs. Compiled code reaches it
 * through markus_rt_check and the wrappers of the C library. It takes no lock until it reports. */
#ifndef MARKUS_RUNTIME_CHECK_H
#define MARKUS_RUNTIME_CHECK_H

#include "os/protections.h"
#include "runtime/access.h"
#include "runtime/bounds.h"
#include "runtime/tags.h"

/* Whether check_range could report a range that starts here, so that its length is worth working
 * out. */
ALWAYS_INLINE bool check_is_needed(const void *start)
{
    return (protects(bounds) && start) || tag_is_stale((uintptr_t)start);
}

/* Reports an access that a protection forbids, without touching the memory. */
ALWAYS_INLINE void check_unseen(const void *start, size_t size, bool write)
{
    uintptr_t address = (uintptr_t)start;
    if (protects(bounds))
        bounds_check(untagged(address), size, write);
    if (size && unlikely(tag_is_stale(address))) /* a block is freed whole */
        tags_report((struct access){address, size, write});
}

/* The same, for memory whose first byte is about to be touched. */
ALWAYS_INLINE void check_range(const void *start, size_t size, bool write)
{
    if (!protects(bounds) || tag_is_stale((uintptr_t)start) || !bounds_looks_clear(start, size))
        check_unseen(start, size, write);
}

/* How many bytes from `start` on lie in its object, or SIZE_MAX if no protection knows. */
static inline size_t check_room(const void *start)
{
    return protects(bounds) ? bounds_check(untagged((uintptr_t)start), 0, false) : SIZE_MAX;
}

/* Like check_range, for memory that goes to the kernel, where a bad page raises no signal. */
static inline void check_transfer(const void *start, size_t size, bool write)
{
    if (check_is_needed(start))
        check_unseen(start, size, write);
    if (protects(tags) && size)
        tags_check_large((struct access){(uintptr_t)start, size, write});
}

#endif
