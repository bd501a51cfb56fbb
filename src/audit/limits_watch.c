#include "audit/limits_watch.h"

#include "base/sys.h"
#include "heap/usage.h"
#include "os/aside.h"
#include "os/budget.h"
#include "os/limits.h"
#include "os/room.h"
#include "os/sandbox.h"
#include "os/unseen.h"
#include "os/work.h"

#include <sys/single_threaded.h>

/* A short process is spared the reading. */
#define FIRST_AT_BYTES (2 * MIB)

/* A resource limit is one system call, made after so many bytes have been allocated. */
#define RESOURCE_LIMITS_EVERY_BYTES (16 * MIB)

/* Other processes take the room too, at up to about a byte a nanosecond. */
#define SHORTEST_REST_NS (20 * NS_PER_MS)
#define LONGEST_REST_NS (10 * NS_PER_S)

#define NO_LIMIT (SIZE_MAX / 2)

static _Atomic size_t memory_bytes = NO_LIMIT, mappable_bytes = NO_LIMIT, resource_limit = NO_LIMIT;
static _Atomic uint64_t next_ns;
static _Atomic size_t asked_at;

size_t limits_watch_memory_bytes(void)
{
    return load_relaxed(&memory_bytes);
}

size_t limits_watch_address_bytes(void)
{
    return min_size(large_zone.capacity,
                    min_size(load_relaxed(&mappable_bytes), load_relaxed(&resource_limit)));
}

static void measure(void *unused)
{
    (void)unused;
    struct room room = room_measure();
    store_relaxed(&memory_bytes, room.spare_bytes >= NO_LIMIT
                                     ? NO_LIMIT
                                     : room.spare_bytes + usage_heap_bytes() + usage_idle_bytes());
    store_relaxed(&mappable_bytes, room.address_bytes);
    store_relaxed(&next_ns,
                  now_ns() + clamp_size(room.spare_bytes, SHORTEST_REST_NS, LONGEST_REST_NS));
}

/* No other thread of the program's may see a descriptor being taken. */
static void measure_unseen(void *unused)
{
    store_relaxed(&next_ns, now_ns() + LONGEST_REST_NS);
    if (sandbox_is_brokered())
        return;
    if (__libc_single_threaded)
        measure(unused);
    else if (unseen_is_possible())
        unseen_run(measure, unused);
}

void limits_watch(bool reason, bool (*may_work)(void))
{
    size_t allocated = load_relaxed(&usage.allocated);
    if (!reason && allocated < FIRST_AT_BYTES)
        return;
    bool asking =
        reason || excess(allocated, load_relaxed(&asked_at)) >= RESOURCE_LIMITS_EVERY_BYTES;
    if (asking) {
        store_relaxed(&asked_at, allocated);
        store_relaxed(&resource_limit, limits_address_bytes());
    }
    bool measuring = (reason || now_ns() >= load_relaxed(&next_ns)) && may_work() && work_begin(0);
    if (measuring) {
        int saved_errno = errno;
        aside_run(measure_unseen, NULL);
        errno = saved_errno;
        work_end();
    }
    if (asking || measuring)
        store_relaxed(&budget.tight, limits_watch_address_bytes() < large_zone.capacity);
}
