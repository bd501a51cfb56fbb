#include "libc/alloc/block_calls.h"

#include "audit/audit.h"
#include "base/report.h"
#include "diagnose/detection.h"
#include "diagnose/diagnose.h"
#include "diagnose/pointers.h"
#include "diagnose/provenance.h"
#include "diagnose/samples.h"
#include "libc/alloc/firefox.h"
#include "libc/alloc/other_allocators.h"
#include "os/budget.h"
#include "os/mte.h"
#include "os/next.h"
#include "process/startup.h"
#include "runtime/red_zones_fast.h"
#include "runtime/tags.h"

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

    /* Holes cost mappings, which may be what is lacking. */
    if (tries < MOST_AUDITS && size <= large_zone.capacity &&
        audit_make_room(tries ? 0 : size, tries || !budget_is_short(), may_start_threads(caller)))
        return true;
    errno = ENOMEM;
    return false;
}

/* With MTE the heap works on addresses without tags, and with the checks off. */
static void *leave_heap(void *block, bool was_unchecked)
{
    mte_override(was_unchecked);
    return mte_is_on() && block ? (void *)mte_matching((uintptr_t)block) : block;
}

static void *try_allocate(struct request request, const void *caller)
{
    bool was_unchecked = mte_override(true);
    return leave_heap(unlikely(checks.serialised) ? diagnose_allocate(request, caller)
                      : checks.on                 ? checked_allocate(request)
                                                  : heap_allocate(request),
                      was_unchecked);
}

static void audit_if_due(const void *caller)
{
    if (unlikely(load_relaxed(&heap_has_grown)))
        audit_after_growth(may_start_threads(caller));
    if (unlikely(my_cache->ring.has_turned)) {
        my_cache->ring.has_turned = false;
        audit_after_frees(may_start_threads(caller));
    }
}

void *allocate_slow(struct request request, const void *caller)
{
    if (unlikely(!startup_unless_excluded()))
        return allocate_in_glibc(request);
    thread_arrives(0);
    void *block = try_allocate(request, caller);
    for (int tries = 0; unlikely(!block) && make_room(request.size, tries, caller); tries++)
        block = try_allocate(request, caller);
    samples_allocated(block, caller);
    audit_if_due(caller);
    return unlikely(protects(tags)) ? tags_attach(block) : block;
}

static NOINLINE void *allocate_tagged_slow(size_t size, const void *caller)
{
    void *block = checks.on ? checked_try_allocate(size) : NULL;
    if (block)
        return tags_attach(block);
    return allocate_slow((struct request){size, GRANULE_BYTES, POOL_ORDINARY, false, 0}, caller);
}

/* Each combination gets code of its own, since a branch or a saved register is a tenth of it. */
#define ALLOCATE_FENCED(name, zeroed, tagged)                                     \
    static NOINLINE void *name(size_t size, const void *caller)                   \
    {                                                                             \
        void *block = red_zones_try_allocate(size, zeroed, tagged);               \
        struct request request = {size, GRANULE_BYTES, POOL_ORDINARY, zeroed, 0}; \
        return likely(block) ? block : allocate_slow(request, caller);            \
    }
ALLOCATE_FENCED(allocate_fenced, false, false)
ALLOCATE_FENCED(allocate_fenced_zeroed, true, false)
ALLOCATE_FENCED(allocate_fenced_tagged, false, true)
ALLOCATE_FENCED(allocate_fenced_zeroed_tagged, true, true)

NOINLINE void *allocate_zeroed_slow(size_t size, const void *caller, uintptr_t origin)
{
    if (red_zones_fast_limit)
        return protects(tags) ? allocate_fenced_zeroed_tagged(size, caller)
                              : allocate_fenced_zeroed(size, caller);
    struct bin *bin = tags_ready_bin(size);
    if (!bin)
        return allocate_slow((struct request){size, GRANULE_BYTES, POOL_ORDINARY, true, origin},
                             caller);
    void *block = tags_take(bin);
    small_wipe(block, bin->slot_bytes);
    return block;
}

static NOINLINE void *allocate_untagged(size_t size, const void *caller, uintptr_t origin)
{
    void *block = checks.on && !mte_is_on() ? checked_try_allocate(size) : NULL;
    if (block)
        return block;
    return allocate_slow((struct request){size, GRANULE_BYTES, POOL_ORDINARY, false, origin},
                         caller);
}

NOINLINE void *allocate_plain_slow(size_t size, const void *caller, uintptr_t origin)
{
    if (red_zones_fast_limit)
        return protects(tags) ? allocate_fenced_tagged(size, caller)
                              : allocate_fenced(size, caller);
    if (!protects(tags))
        return allocate_untagged(size, caller, origin);
    struct bin *bin = tags_ready_bin(size);
    return likely(bin) ? tags_take(bin) : allocate_tagged_slow(size, caller);
}

/* Whether a live block starts at `address`. */
static bool find_live(const void *address, struct placed *block)
{
    address = (const void *)mte_untagged((uintptr_t)address);
    *block = (unlikely(checks.serialised) ? diagnose_find : placed_around)((uintptr_t)address);
    return likely(block->start == untagged((uintptr_t)address) &&
                  block->around.state == SLOT_LIVE && !tag_is_stale((uintptr_t)address));
}

static void quarantine(const struct placed *block, const void *caller)
{
    samples_freeing(block->around, caller);
    if (is_aliased(block->start))
        tags_revoke(block->around.start, block->around.size);
    bool was_unchecked = mte_override(true);
    bool moved = checks.serialised ? diagnose_free((void *)block->start, caller)
                 : checks.on       ? checked_free((void *)block->start)
                                   : heap_quarantine(block->around);
    mte_override(was_unchecked);
    if (moved)
        audit_after_frees(may_start_threads(caller));
}

static COLD size_t size_in_other_heap(const void *address)
{
    size_t size = firefox_early_block_size(address);
    return size ? size : other_allocator_block_size(address);
}

/* For an address at which no live block starts. Returns its size if the program's own allocator
 * made it. If not this is a bug, and returns 0 only if that is survivable and to be survived. */
static COLD size_t stranger_size(const void *address, struct bug bug, const char *if_freed,
                                 const char *call)
{
    bug.address = pointer_before_revocation(mte_untagged((uintptr_t)address));
    struct placed block = provenance_block_around(bug.address);
    bool freed = block.start == untagged(bug.address);
    size_t size = freed ? 0 : size_in_other_heap(address);
    void *freed_at = (void *)bug.address;
    if (size || (!freed ? detection_report(bug, "invalid %s of %p", call, address)
                 : block.around.in_chunk && !block.size
                     ? detection_report(bug, "%s %p", if_freed, freed_at)
                     : detection_report(bug, "%s %p (%zu bytes)", if_freed, freed_at, block.size)))
        return size;
    abort();
}

static NOINLINE void free_slowest(void *address, const void *caller)
{
    struct placed block;
    if (unlikely(!startup_unless_excluded()))
        NEXT(free)(address);
    else if (find_live(address, &block))
        quarantine(&block, caller);
    else if (stranger_size(address, (struct bug){BUG_SURVIVABLE, .caller = caller},
                           "double free of", "free"))
        other_allocator_free(address);
}

static NOINLINE void free_tagged(void *address, const void *caller)
{
    if (unlikely(!tags_try_free(address)))
        free_slowest(address, caller);
}

static NOINLINE void free_fenced(void *address, const void *caller)
{
    if (unlikely(!(protects(tags) ? red_zones_try_free(address, true)
                                  : red_zones_try_free(address, false))))
        free_slowest(address, caller);
}

NOINLINE void free_slow(void *address, const void *caller)
{
    if (red_zones_fast_limit)
        free_fenced(address, caller);
    else if (protects(tags))
        free_tagged(address, caller);
    else if (!checks.quick_free || !checked_try_free(address))
        free_slowest(address, caller);
}

static void *try_resize_untagged(void *address, size_t size, const void *caller, uintptr_t origin)
{
    address = (void *)mte_untagged((uintptr_t)address);
    bool was_unchecked = mte_override(true);
    return leave_heap(unlikely(checks.serialised) ? diagnose_resize(address, size, caller)
                      : checks.on
                          ? checked_resize(address, size)
                          : heap_resize(heap_block_around((uintptr_t)address), size, origin),
                      was_unchecked);
}

static void *try_resize(void *address, size_t size, const void *caller, uintptr_t origin)
{
    void *plain = (void *)untagged((uintptr_t)address);
    void *resized = try_resize_untagged(plain, size, caller, origin);
    return resized == plain ? address : tags_attach(resized);
}

NOINLINE void *reallocate_slow(void *address, size_t size, const void *caller, uintptr_t origin)
{
    if (unlikely(!startup_unless_excluded()))
        return NEXT(realloc)(address, size);
    void *resized = protects(tags)      ? tags_try_resize(address, size)
                    : checks.quick_free ? checked_try_grow(address, size)
                                        : NULL;
    struct placed block = {0};
    if (!resized && !find_live(address, &block)) {
        struct bug bug = {BUG_FATAL, .caller = caller};
        size_t kept =
            min_size(size, stranger_size(address, bug, "realloc of freed block", "realloc"));
        resized = allocate_plain_slow(size, caller, origin);
        if (resized) {
            memcpy(resized, address, kept);
            other_allocator_free(address);
        }
        return resized;
    }
    for (int tries = 0; size && !resized; tries++)
        if (!(resized = try_resize(address, size, caller, origin)) &&
            !make_room(size, tries, caller))
            return NULL;
    if (resized != address)
        free_slow(address, caller);
    else if (block.around.large && size < block.size / 2) /* a tail was cut off */
        audit_after_frees(may_start_threads(caller));
    audit_if_due(caller);
    return resized;
}

size_t usable_size(const void *address)
{
    struct slot slot;
    if (tags_find_live(address, &slot))
        return slot.size - PADDING_BYTES;
    struct placed block;
    if (unlikely(!startup_unless_excluded()))
        return NEXT(malloc_usable_size)((void *)address);
    if (find_live(address, &block))
        return block.size - (checks.on ? 0 : PADDING_BYTES);
    return address ? size_in_other_heap(address) : 0;
}

void check_size(const void *address, size_t size, bool exact)
{
    struct slot slot;
    if (!exact && tags_find_live(address, &slot) && size < slot.size)
        return;
    struct placed block;
    if (!address || red_zones_try_size(address) == size || !startup_unless_excluded() ||
        !find_live(address, &block))
        return;
    if (checks.on ? size > block.size || (exact && size != block.size)
                  : !heap_size_is_possible(block.around, size, exact))
        report_bug(address, NULL, "wrong size %zu in free of %p (%zu bytes)", size, address,
                   block.size);
}
