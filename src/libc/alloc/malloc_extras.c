/* glibc's calls for tuning and inspecting its heap. */
#include "audit/audit.h"
#include "heap/heap.h"
#include "libc/alloc/block_calls.h"
#include "libc/exit.h"
#include "os/next.h"
#include "process/startup.h"

#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <malloc.h>
#include <stdio.h>

static struct mallinfo2 describe(void)
{
    if (!startup_unless_excluded())
        return NEXT(mallinfo2)();
    struct markus_stats stats;
    heap_describe(&stats);
    size_t idle = usage_idle_bytes();
    size_t unused = excess(stats.bytes_quarantined, stats.bytes_unmapped) + idle;
    return (struct mallinfo2){.arena = stats.bytes_live + unused,
                              .uordblks = stats.bytes_live,
                              .fordblks = unused,
                              .keepcost = idle};
}

EXPORT struct mallinfo2 mallinfo2(void)
{
    return describe();
}

static int narrowed(size_t value)
{
    return (int)min_size(value, INT_MAX);
}

EXPORT struct mallinfo mallinfo(void)
{
    struct mallinfo2 wide = describe();
    return (struct mallinfo){.arena = narrowed(wide.arena),
                             .hblkhd = narrowed(wide.hblkhd),
                             .uordblks = narrowed(wide.uordblks),
                             .fordblks = narrowed(wide.fordblks),
                             .keepcost = narrowed(wide.keepcost)};
}

EXPORT int malloc_info(int options, FILE *stream)
{
    if (!startup_unless_excluded())
        return NEXT(malloc_info)(options, stream);
    if (options)
        return EINVAL; /* glibc's manual says -1, but this is what it returns */
    struct mallinfo2 info = describe();
    fprintf(stream,
            "<malloc version=\"1\">\n"
            "<total type=\"rest\" count=\"0\" size=\"%zu\"/>\n"
            "<system type=\"current\" size=\"%zu\"/>\n"
            "<aspace type=\"total\" size=\"%zu\"/>\n"
            "</malloc>\n",
            info.fordblks, info.arena,
            load_relaxed(&span_zone.top) + load_relaxed(&large_zone.top));
    return 0;
}

EXPORT void malloc_stats(void)
{
    if (startup_unless_excluded())
        exit_print_summary();
    else
        NEXT(malloc_stats)();
}

/* The parameters describe glibc's arenas, which we do not have. Accepting them harms nobody. */
EXPORT int mallopt(int parameter, int value)
{
    return startup_unless_excluded() ? 1 : NEXT(mallopt)(parameter, value);
}

EXPORT int malloc_trim(size_t kept)
{
    if (!startup_unless_excluded())
        return NEXT(malloc_trim)(kept);
    return audit_and_trim(may_start_threads(CALLER));
}

EXPORT struct mallinfo __libc_mallinfo(void) __attribute__((alias("mallinfo")));
EXPORT int __libc_mallopt(int, int) __attribute__((alias("mallopt"), leaf, nothrow));
