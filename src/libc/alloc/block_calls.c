#include "libc/alloc/block_calls.h"

#include "audit/audit.h"
#include "base/report.h"
#include "harden/checked.h"
#include "libc/alloc/firefox.h"
#include "os/next.h"
#include "os/pages.h"
#include "process/startup.h"

#include <errno.h>
#include <malloc.h>
#include <stdlib.h>

static COLD void *allocate_in_glibc(struct request request)
{
    if (request.alignment > GRANULE_BYTES)
        return NEXT(memalign)(request.alignment, request.size);
    return request.zeroed ? NEXT(calloc)(1, request.size) : NEXT(malloc)(request.size);
}

/* Returns whether another try could succeed. */
static COLD bool make_room(size_t size, int tries, const void *caller)
{
    /* The first audit can be held up by what the failed call left on the stack. */
    enum { MOST_AUDITS = 2 };
    if (tries == MOST_AUDITS || size > large_zone.capacity) {
        errno = ENOMEM;
        return false;
    }
    audit_and_trim(may_start_threads(caller));
    /* Holes cost mappings, which may be what is lacking. */
    if (tries || !pages_short_of_mappings())
        heap_unmap_free();
    return true;
}

static void *try_allocate(struct request request, const void *caller)
{
    return checks.on ? checked_allocate(request, caller) : heap_allocate(request);
}

void *allocate_slow(struct request request, const void *caller)
{
    if (unlikely(!startup_unless_excluded()))
        return allocate_in_glibc(request);
    thread_arrives(0);
    void *block = try_allocate(request, caller);
    for (int tries = 0; unlikely(!block) && make_room(request.size, tries, caller); tries++)
        block = try_allocate(request, caller);
    if (unlikely(load_relaxed(&heap_has_grown)))
        audit_after_growth(may_start_threads(caller));
    return block;
}

NOINLINE void *allocate_plain_slow(size_t size, const void *caller)
{
    void *block = checks.on ? checked_try_allocate(size) : NULL;
    if (block)
        return block;
    return allocate_slow((struct request){size, GRANULE_BYTES, POOL_ORDINARY, false}, caller);
}

static bool starts_live(struct block block, const void *address)
{
    return block.start == (uintptr_t)address && block.state == SLOT_LIVE;
}

static void quarantine(struct block block, const void *caller)
{
    if (heap_quarantine(block))
        audit_after_frees(may_start_threads(caller));
}

/* `freed_size` is that of the freed block at `address`, or SIZE_MAX if there is none. */
static COLD void free_stranger(void *address, size_t freed_size)
{
    if (freed_size != SIZE_MAX)
        report_fatal("double free of %p (%zu bytes)", address, freed_size);
    if (!firefox_early_block_size(address))
        report_fatal("invalid free of %p", address);
}

static size_t size_if_at(struct block block, const void *address)
{
    return block.start == (uintptr_t)address ? block.size : SIZE_MAX;
}

static void free_checked(void *address, const void *caller)
{
    size_t size;
    if (unlikely(!checked_size(address, &size))) {
        size = checked_freed_size(&address);
        free_stranger(address, size);
    } else if (checked_free(address, caller)) {
        audit_after_frees(may_start_threads(caller));
    }
}

static NOINLINE void free_slowest(void *address, const void *caller)
{
    if (checks.on) {
        free_checked(address, caller);
        return;
    }
    if (unlikely(!startup_unless_excluded())) {
        NEXT(free)(address);
        return;
    }
    struct block block = heap_block_around((uintptr_t)address);
    if (likely(starts_live(block, address)))
        quarantine(block, caller);
    else
        free_stranger(address, size_if_at(block, address));
}

NOINLINE void free_slow(void *address, const void *caller)
{
    if (!checks.quick_free || !checked_try_free(address))
        free_slowest(address, caller);
}

static COLD void *reallocate_stranger(void *address, size_t freed_size, size_t size,
                                      const void *caller)
{
    if (freed_size != SIZE_MAX)
        report_fatal("realloc of freed block %p (%zu bytes)", address, freed_size);
    size_t old_size = firefox_early_block_size(address);
    if (!old_size)
        report_fatal("invalid realloc of %p", address);
    void *moved = allocate_plain_slow(size, caller);
    return moved ? memcpy(moved, address, min_size(size, old_size)) : NULL;
}

static void *reallocate_checked(void *address, size_t size, const void *caller)
{
    void *resized = checks.quick_free ? checked_try_grow(address, size) : NULL;
    size_t old_size;
    if (!resized && unlikely(!checked_size(address, &old_size))) {
        old_size = checked_freed_size(&address);
        return reallocate_stranger(address, old_size, size, caller);
    }
    for (int tries = 0; size && !resized; tries++) {
        resized = checked_resize(address, size, caller);
        if (!resized && !make_room(size, tries, caller))
            return NULL;
    }
    if (resized != address)
        free_slow(address, caller);
    return resized;
}

NOINLINE void *reallocate_slow(void *address, size_t size, const void *caller)
{
    if (checks.on)
        return reallocate_checked(address, size, caller);
    if (unlikely(!startup_unless_excluded()))
        return NEXT(realloc)(address, size);
    struct block block = heap_block_around((uintptr_t)address);
    if (unlikely(!starts_live(block, address)))
        return reallocate_stranger(address, size_if_at(block, address), size, caller);

    void *resized = size ? heap_resize(block, size) : NULL;
    for (int tries = 0; unlikely(size && !resized); tries++) {
        if (!make_room(size, tries, caller))
            return NULL;
        resized = heap_resize(heap_block_around((uintptr_t)address), size);
    }
    if (resized != address)
        quarantine(block, caller);
    else if (!block.state_byte && size < block.size / 2) /* a tail was cut off */
        audit_after_frees(may_start_threads(caller));
    return resized;
}

size_t usable_size(const void *address)
{
    if (unlikely(!startup_unless_excluded()))
        return NEXT(malloc_usable_size)((void *)address);
    size_t size;
    if (checks.on && checked_size(address, &size))
        return size;
    struct block block = heap_block_around((uintptr_t)address);
    if (likely(!checks.on && address && starts_live(block, address)))
        return block.size - PADDING_BYTES;
    return address ? firefox_early_block_size(address) : 0;
}

void check_size(const void *address, size_t size, bool exact)
{
    if (!address || !startup_unless_excluded())
        return;
    struct block block = {0};
    bool wrong;
    if (checks.on) {
        wrong =
            checked_size(address, &block.size) && (exact ? size != block.size : size > block.size);
    } else {
        block = heap_block_around((uintptr_t)address);
        wrong = starts_live(block, address) && !heap_size_is_possible(block, size, exact);
    }
    if (wrong)
        report_fatal("wrong size %zu in free of %p (%zu bytes)", size, address, block.size);
}
