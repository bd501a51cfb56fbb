#include "diagnose/diagnose.h"

#include "audit/audit.h"
#include "base/lock.h"
#include "base/options.h"
#include "base/report.h"
#include "base/sys.h"
#include "diagnose/dangling.h"
#include "diagnose/debug_heap.h"
#include "diagnose/detection.h"
#include "diagnose/fault_report.h"
#include "diagnose/images.h"
#include "diagnose/laps.h"
#include "diagnose/launches.h"
#include "diagnose/pointers.h"
#include "diagnose/sites.h"
#include "diagnose/supervisor.h"
#include "diagnose/unwind.h"
#include "heap/release.h"
#include "os/mte.h"
#include "os/own_thread.h"
#include "os/process.h"
#include "os/protections.h"
#include "os/work.h"
#include "world/gate.h"

#include <limits.h>
#include <sys/uio.h>

/* The process whose arenas the debugging heap is using. */
static pid_t arenas_owner;

/* The kernel answers a freed block of the debugging heap with EFAULT, and not with a signal. So
 * before a call that transfers bytes, we touch its buffers ourselves if they are freed. */
static void touch_if_freed(uintptr_t buffer, size_t size)
{
    if (size && debug_heap_around(buffer, NULL).around.state == SLOT_QUARANTINED)
        (void)*(const volatile char *)buffer;
}

/* Every call of these families has its buffer, or its list of them, second, and the count third. */
static void inspect_transfer(const char *name, const uintptr_t *arguments)
{
    bool listed = strstr(name, "readv") || strstr(name, "writev");
    bool plain = strstr(name, "recv") || strstr(name, "write") || !strcmp(name, "send") ||
                 !strcmp(name, "sendto") ||
                 (strstr(name, "read") && !strstr(name, "thread") && !strstr(name, "eventfd"));
    if (listed || plain)
        touch_if_freed(arguments[1], arguments[2]);
    struct iovec part;
    for (size_t i = 0; listed && i < min_size((unsigned)arguments[2], IOV_MAX) &&
                       unwind_peek(arguments[1] + i * sizeof part, &part, sizeof part);
         i++)
        touch_if_freed((uintptr_t)part.iov_base, part.iov_len);
}

void diagnose_start_heap(void)
{
    detection_init();
    supervisor_connect();
    checked_start_heap();
    if (checks.debug) {
        laps_init();
        gate_inspector = inspect_transfer;
        arenas_owner = process_id();
        fault_report_start(); /* the constructors of other libraries run before ours */
    }
    if (checks.serialised)
        pointers_observe();
}

void diagnose_construct(bool serving)
{
    images_init();
    supervisor_connect(); /* the first malloc may have come before there was an environment */
    fault_report_start();
    launches_arrive(!serving                         ? LAUNCH_OWN_MALLOC
                    : checks.debug || protects(tags) ? LAUNCH_VACANT
                                                     : LAUNCH_DEBUG_OFF);
}

void diagnose_construct_excluded(void)
{
    if (!option(exclude)) /* the program's own copy of the library speaks for it */
        return;
    supervisor_connect();
    launches_arrive(LAUNCH_EXCLUDED);
}

void diagnose_at_exit(const void *caller)
{
    detection_await();
    if (option(dangling_file))
        dangling_record(site_program_stack(caller));
    if (checks.free_check && audit_is_possible() && work_hold(FOREVER)) {
        bool was_unchecked = mte_override(true);
        release_inspect_all();
        mte_override(was_unchecked);
        work_resume();
    }
}

void diagnose_before_fork(void)
{
    if (checks.debug)
        laps_before_fork();
}

void diagnose_after_fork(bool in_child)
{
    if (in_child)
        launches_count_fork();
    if (!checks.debug || (!in_child && !lock_held(LOCK_STEP)))
        return;
    laps_after_fork(in_child);
    debug_heap_note_fork();
    arenas_owner = sys_getpid();
}

struct visit {
    struct site site;
    bool locked;
};

/* With revoke, an audit must not stop a thread that is computing with the addresses of slots. */
static void enter(struct visit *visit, const void *caller)
{
    memset(&visit->site, 0, offsetof(struct site, frames));
    if (checks.sites && caller)
        site_capture(&visit->site, caller);
    visit->locked = !lock_any_held() && !own_thread_is_caller();
    if (visit->locked) {
        audit_notice_fork(false);
        work_begin(FOREVER);
        if (checks.debug && unlikely(arenas_owner != process_id())) /* no wrapper saw the fork */
            diagnose_after_fork(true);
    }
}

static void *leave(const struct visit *visit, void *allocated)
{
    if (checks.sites && !checks.debug && allocated) {
        struct placed block = placed_around((uintptr_t)allocated);
        *note_of_sites(&block) = (struct site_note){.allocated = site_number(&visit->site)};
    }
    if (visit->locked)
        work_end();
    return allocated;
}

void *diagnose_allocate(struct request request, const void *caller)
{
    struct visit visit;
    enter(&visit, caller);
    return leave(&visit, checks.debug
                             ? debug_heap_allocate(request, caller, site_number(&visit.site))
                             : checked_allocate(request));
}

bool diagnose_free(void *address, const void *caller)
{
    struct visit visit;
    enter(&visit, caller);
    if (checks.debug) {
        bool was_live = debug_heap_free(address, site_number(&visit.site));
        leave(&visit, NULL);
        if (!was_live) /* another thread was faster */
            report_bug(address, caller, "double free of %p (%zu bytes)", address,
                       debug_heap_around((uintptr_t)address, NULL).size);
        return false;
    }
    if (checks.sites) {
        struct placed block = placed_around((uintptr_t)address);
        note_of_sites(&block)->freed = site_number(&visit.site);
    }
    bool moved = checked_free(address);
    leave(&visit, NULL);
    return moved;
}

void *diagnose_resize(void *address, size_t size, const void *caller)
{
    /* The block always moves, so that a pointer to the old one never goes on working by luck. */
    if (checks.debug) {
        size_t kept = min_size(size, debug_heap_around((uintptr_t)address, NULL).size);
        void *moved =
            diagnose_allocate((struct request){.size = size, .alignment = GRANULE_BYTES}, caller);
        return moved ? memcpy(moved, address, kept) : NULL;
    }
    struct visit visit;
    enter(&visit, caller);
    return leave(&visit, checked_resize(address, size));
}

struct placed diagnose_find(uintptr_t address)
{
    if (checks.debug)
        return debug_heap_around(address, NULL);
    struct visit visit;
    enter(&visit, NULL);
    struct placed block = placed_around(address);
    leave(&visit, NULL);
    return block;
}
