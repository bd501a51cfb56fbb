/* glibc's lesser calls: old and strict forms, and those for tuning and inspecting its heap. */
#include "libc/alloc/malloc_extras.h"

#include "audit/audit.h"
#include "harden/checks.h"
#include "heap/heap.h"
#include "libc/alloc/block_calls.h"
#include "libc/alloc/malloc.h"
#include "libc/exit.h"
#include "os/next.h"
#include "process/startup.h"

#include <errno.h>
#include <gnu/libc-version.h>
#include <inttypes.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

/* Programs that were linked before glibc 2.26 may call it. */
EXPORT void cfree(void *block)
{
    free(block);
}

void *own_aligned_alloc(size_t alignment, size_t size)
{
    /* Earlier versions round the alignment up, and some programs rely on that. */
    if (count_bits(alignment) != 1 && strverscmp(gnu_get_libc_version(), "2.38") >= 0) {
        errno = EINVAL;
        return NULL;
    }
    return own_memalign(alignment, size);
}

size_t malloc_roomiest_aligned_size(size_t size, size_t alignment)
{
    /* The checked heap gives exactly what is asked for. */
    return checks.on || size > PTRDIFF_MAX
               ? size
               : heap_block_bytes(size, max_size(alignment, GRANULE_BYTES)) - PADDING_BYTES;
}

size_t malloc_roomiest_size(size_t size)
{
    return malloc_roomiest_aligned_size(size, GRANULE_BYTES);
}

struct mallinfo2 own_mallinfo2(void)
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

static int narrowed(size_t value)
{
    return (int)min_size(value, INT_MAX);
}

struct mallinfo own_mallinfo(void)
{
    struct mallinfo2 wide = own_mallinfo2();
    return (struct mallinfo){.arena = narrowed(wide.arena),
                             .hblkhd = narrowed(wide.hblkhd),
                             .uordblks = narrowed(wide.uordblks),
                             .fordblks = narrowed(wide.fordblks),
                             .keepcost = narrowed(wide.keepcost)};
}

int own_malloc_info(int options, FILE *stream)
{
    if (!startup_unless_excluded())
        return NEXT(malloc_info)(options, stream);
    if (options)
        return EINVAL; /* glibc's manual says -1, but this is what it returns */
    struct mallinfo2 info = own_mallinfo2();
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

void own_malloc_stats(void)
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

int own_malloc_trim(size_t kept)
{
    if (!startup_unless_excluded())
        return NEXT(malloc_trim)(kept);
    return audit_and_trim(may_start_threads(CALLER));
}

EXPORT_AS(aligned_alloc, own_aligned_alloc);
EXPORT_AS(mallinfo, own_mallinfo);
EXPORT_AS(mallinfo2, own_mallinfo2);
EXPORT_AS(malloc_info, own_malloc_info);
EXPORT_AS(malloc_stats, own_malloc_stats);
EXPORT_AS(malloc_trim, own_malloc_trim);
EXPORT_AS(__libc_mallinfo, own_mallinfo);
EXPORT int __libc_mallopt(int, int) __attribute__((alias("mallopt"), leaf, nothrow));
