#include "os/room.h"

#include "base/sys.h"
#include "format/text.h"
#include "os/budget.h"
#include "os/cgroup.h"

#include <linux/capability.h>

enum { TEXT_BYTES = 4096 };

/* Version 1 says so when there is no limit. */
#define BOUNDLESS_BYTES ((size_t)1 << 60)

static size_t least_limit(size_t a, size_t b)
{
    return a && b ? min_size(a, b) : a | b;
}

/* Pages of files are taken back before anything is killed or held up. */
static size_t used_in(struct cgroup group)
{
    char text[TEXT_BYTES];
    cgroup_read(group, "memory.stat", text, sizeof text);
    size_t files =
        text_number_after(text, group.unified ? "\nactive_file" : "\ntotal_active_file", 10) +
        text_number_after(text, group.unified ? "\ninactive_file" : "\ntotal_inactive_file", 10);
    return excess(
        cgroup_number(group, group.unified ? "memory.current" : "memory.usage_in_bytes", NULL),
        files);
}

static size_t own_bytes(void)
{
    char text[TEXT_BYTES];
    sys_read_file("/proc/self/status", text, sizeof text);
    return text_number_after(text, "\nVmRSS:", 10) * KIB;
}

static void heed_cgroup(struct cgroup group, void *context)
{
    struct room *room = context;
    size_t limit = group.unified ? least_limit(cgroup_number(group, "memory.max", NULL),
                                               cgroup_number(group, "memory.high", NULL))
                                 : cgroup_number(group, "memory.limit_in_bytes", NULL);
    if (limit && limit < BOUNDLESS_BYTES)
        room->spare_bytes =
            min_size(room->spare_bytes, excess(limit, max_size(used_in(group), own_bytes())));
}

static void heed_mappings(struct room *room, size_t limit, size_t used)
{
    room->address_bytes = min_size(room->address_bytes, limit);
    room->spare_bytes = min_size(room->spare_bytes, excess(limit, used));
}

static void heed_overcommit(struct room *room)
{
    char text[TEXT_BYTES];
    sys_read_file("/proc/sys/vm/overcommit_memory", text, sizeof text);
    if (text[0] == '2' && sys_read_file("/proc/meminfo", text, sizeof text) > 0)
        heed_mappings(room, text_number_after(text, "\nCommitLimit:", 10) * KIB,
                      text_number_after(text, "\nCommitted_AS:", 10) * KIB);
}

static void heed_locking(struct room *room)
{
    char text[TEXT_BYTES];
    sys_read_file("/proc/self/limits", text, sizeof text);
    size_t limit = text_number_after(text, "\nMax locked memory", 10);
    sys_read_file("/proc/self/status", text, sizeof text);
    if (limit && !(text_number_after(text, "\nCapEff:", 16) >> CAP_IPC_LOCK & 1))
        heed_mappings(room, limit, text_number_after(text, "\nVmLck:", 10) * KIB);
}

struct room room_measure(void)
{
    struct room room = {SIZE_MAX, SIZE_MAX};
    cgroups_each("memory", heed_cgroup, &room);
    heed_overcommit(&room);
    if (load_relaxed(&budget.locked))
        heed_locking(&room);
    return room;
}
