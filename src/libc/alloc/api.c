/* markus.h. */
#include "markus.h"

#include "audit/audit.h"
#include "base/options.h"
#include "diagnose/diagnose.h"
#include "libc/alloc/block_calls.h"
#include "libc/alloc/malloc.h"
#include "libc/exit.h"
#include "marker.h"
#include "os/guard.h"
#include "os/pages.h"
#include "process/exclusion.h"
#include "process/startup.h"
#include "scan/scan.h"
#include "world/remembered.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

static int fail_with(int error)
{
    errno = error;
    return -1;
}

EXPORT const char *markus_version(void)
{
    return MARKUS_VERSION;
}

EXPORT int markus_is_active(void)
{
    return role == ROLE_SERVING;
}

static const char *describe_guards(void)
{
    uintptr_t page = layout_scratch_page(SCRATCH_FOR_GUARDS);
    if (pages_map(page, page_bytes, PAGES_FOR_METADATA))
        return "mprotect";
    enum guard guard = guard_install(page, page_bytes, false);
    guard_remove(page, page_bytes, guard);
    pages_unmap(page, page_bytes);
    return guard == GUARD_MARKED ? "MADV_GUARD_INSTALL" : "mprotect";
}

EXPORT const char *markus_feature(const char *name)
{
    bool present = startup_unless_excluded();
    if (!name)
        return NULL;
    if (!strcmp(name, "kernel"))
        return scan_kernel_name();
    if (!strcmp(name, "tracker"))
        return present ? audit_probe_tracker() : "none";
    if (!strcmp(name, "guards"))
        return present ? describe_guards() : "none";
    return strcmp(name, "marker") ? NULL : marker_name();
}

EXPORT size_t markus_get_stats(struct markus_stats *stats, size_t size)
{
    struct markus_stats known = {0};
    if (startup_unless_excluded())
        gather_stats(&known);
    memset(stats, 0, size);
    memcpy(stats, &known, min_size(size, sizeof known));
    return min_size(size, sizeof known);
}

EXPORT int markus_audit(void)
{
    if (!startup_unless_excluded())
        return 0;
    cache_close_rows();
    return audit_now(may_start_threads(CALLER)) ? 0 : fail_with(EAGAIN);
}

static const struct option_info *find_option(const char *name)
{
    startup_unless_excluded();
    return name ? option_find(name, strlen(name)) : NULL;
}

EXPORT int markus_get_option(const char *name, char *value, size_t size)
{
    const struct option_info *option = find_option(name);
    if (!option)
        return fail_with(ENOENT);
    enum option_id id = (enum option_id)(option - option_table);
    int length = option->kind == OPTION_TEXT
                     ? snprintf(value, size, "%s", option_text(id))
                     : option_format(option, load_relaxed(&option_values[id]), value, size);
    return (size_t)length < size ? 0 : fail_with(ERANGE);
}

EXPORT int markus_set_option(const char *name, const char *value)
{
    const struct option_info *option = find_option(name);
    if (!option || !option->anytime)
        return fail_with(option ? EPERM : ENOENT);

    /* No step of an audit sees an option change under it. */
    EXCLUDE(EXCLUDE_STEPS);
    return value && option_set(option, value, strlen(value)) ? 0 : fail_with(EINVAL);
}

EXPORT enum markus_state markus_block_state(const void *address)
{
    if (!startup_unless_excluded())
        return MARKUS_NOT_OURS;

    /* An audit may be destroying the span of an address that was hidden from it. */
    EXCLUDE(EXCLUDE_STEPS);
    struct block block = checks.debug ? diagnose_find((uintptr_t)address).around
                                      : heap_block_around((uintptr_t)address);
    if (!block.start || block.state == SLOT_FREE)
        return MARKUS_NOT_OURS;
    return block.state == SLOT_LIVE ? MARKUS_LIVE : MARKUS_QUARANTINED;
}

EXPORT void *markus_malloc_noscan(size_t size)
{
    /* The block has to suit whichever free the program calls. */
    if (role != ROLE_SERVING && !malloc_is_ours())
        return malloc(size);
    return allocate_slow((struct request){size, GRANULE_BYTES, POOL_POINTER_FREE, false, 0},
                         CALLER);
}

EXPORT int markus_add_root(const void *start, size_t size)
{
    uintptr_t end = (uintptr_t)start + size;
    if (end <= (uintptr_t)start || end > PTRDIFF_MAX)
        return fail_with(EINVAL);
    return !startup_unless_excluded() || remember_root((uintptr_t)start, end) ? 0
                                                                              : fail_with(ENOMEM);
}

EXPORT int markus_remove_root(const void *start, size_t size)
{
    bool removed =
        !startup_unless_excluded() || forget_root((uintptr_t)start, (uintptr_t)start + size);
    return removed ? 0 : fail_with(ENOENT);
}
