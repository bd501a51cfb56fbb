#include "libc/alloc/firefox.h"

#include "base/report.h"
#include "os/bulletin.h"
#include "os/layout.h"
#include "process/startup.h"

#include <stdio.h>

/* mozjemalloc's jemalloc_ptr_info_t and jemalloc_stats_lite_t, with room for them to grow. */
struct pointer_info {
    enum { TAG_UNKNOWN, TAG_LIVE } tag;
    void *start;
    size_t size;
    uint64_t rest[8];
};
struct totals {
    size_t allocated_bytes;
    uint64_t rest[8];
};

/* Mozilla's build has strdup inlined into the code that loads its libraries, and so makes a few
 * more blocks of its own after the switch. Like the earlier ones, they are never reused. */
#define START_UP_BYTES (64 * KIB)

static void (*describe_pointer)(const void *, struct pointer_info *);
static void (*read_totals)(struct totals *); /* NULL in old builds */
static size_t early_bytes;

static size_t bytes_in_mozjemalloc(void)
{
    struct totals totals = {0};
    if (read_totals)
        read_totals(&totals);
    return totals.allocated_bytes;
}

void firefox_admit_second_heap(const char *subject, const char *predicate)
{
    static _Atomic bool admitted;
    static char words[REPORT_BYTES / 4];
    if (atomic_exchange(&admitted, true))
        return;
    snprintf(words, sizeof words, "%s %s Firefox's own allocator", subject, predicate);
    bulletin_say(BULLETIN_obstacle, words);
    bulletin_raise(FLAG_second_heap);
    report("%s is only partly protected: %s", program_name(), words);
}

void firefox_watch_own_heap(const struct link_map *firefox)
{
    describe_pointer = module_address_of(firefox, "jemalloc_ptr_info");
    read_totals = module_address_of(firefox, "jemalloc_stats_lite");
    early_bytes = bytes_in_mozjemalloc();
}

size_t firefox_early_block_size(const void *address)
{
    struct pointer_info info = {0};
    if (describe_pointer && !layout_overlaps_blocks((uintptr_t)address, 1))
        describe_pointer(address, &info);
    if (info.tag != TAG_LIVE || info.start != address)
        return 0;
    /* Whatever the name of a way round us, its blocks come here when they are freed. */
    if (bytes_in_mozjemalloc() > early_bytes + START_UP_BYTES)
        firefox_admit_second_heap("some of its code", "still allocates from");
    return info.size;
}
