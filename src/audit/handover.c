#include "audit/handover.h"

#include "audit/crew.h"
#include "base/stats.h"
#include "base/sys.h"
#include "heap/cache.h"
#include "heap/heap.h"
#include "heap/release.h"
#include "marker.h"
#include "os/own_thread.h"
#include "os/process.h"
#include "os/work.h"
#include "world/remembered.h"
#include "world/threads.h"

#define BREATH_NS (10 * NS_PER_MS)

static THREAD_LOCAL enum { NOT_FORKING, FORKING_RAW, FORKING_WITH_HEAP } forking;
static THREAD_LOCAL uint64_t program_mask;

bool audit_is_possible(void)
{
    audit_notice_fork(false);
    return !lock_any_held() && !own_thread_is_caller() && !process_is_borrowed();
}

/* The program's own collector may have suspended a lock's holder, and be waiting for us too. */
static void breathe(void)
{
    uint64_t mask = program_mask; /* a handler may fork */
    sys_signal_mask(SIG_SETMASK, sys_signal_mask(SIG_SETMASK, mask));
    program_mask = mask;
    lock_breathe_with(breathe);
}

bool audit_before_fork(bool whole_heap, uint64_t mask)
{
    if (!audit_is_possible()) {
        sys_signal_mask(SIG_SETMASK, mask);
        return false;
    }
    program_mask = mask;
    uint64_t began = stats_wait_begins();
    while (!work_hold(BREATH_NS))
        breathe();
    lock_breathe_with(breathe);
    if (whole_heap) {
        lock_acquire(&registry_lock);
        heap_for_each_lock(lock_acquire);
    }
    lock_breathe_with(NULL);
    marker_before_fork();
    stats_wait_ends(began);
    forking = whole_heap ? FORKING_WITH_HEAP : FORKING_RAW;
    return true;
}

static void unlock_heap(void)
{
    heap_for_each_lock(lock_release);
    lock_release(&registry_lock);
}

static void end_fork(void)
{
    forking = NOT_FORKING;
    work_resume();
    sys_signal_mask(SIG_SETMASK, program_mask);
}

void audit_after_fork_in_parent(void)
{
    if (forking == FORKING_WITH_HEAP)
        unlock_heap();
    marker_after_fork_in_parent();
    end_fork();
}

static COLD void take_over_from_parent(void)
{
    int saved_errno = errno;
    bool orphaned = work_forget();
    remembered_after_fork(!lock_break(&registry_lock));
    lock_break(&audit_arena.lock);
    process_adopt();

    own_threads_forget(forking == FORKING_WITH_HEAP);
    marker_after_fork_in_child(forking != NOT_FORKING);
    crew_forget();

    /* After a raw fork the heap's locks may be held for good, and the program may not allocate. */
    if (forking == FORKING_WITH_HEAP) {
        unlock_heap();
        caches_adopt_after_fork();
    }
    /* The candidates of the parent's audit would be listed twice by our next one, and only one
     * entry be struck off. */
    if (orphaned)
        release_candidates(false);
    threads_forget_others(); /* which records nobody while an arena is locked */
    if (forking != NOT_FORKING)
        end_fork();
    errno = saved_errno;
}

void audit_notice_fork(bool certain)
{
    if (process_claim_new_copy() || certain)
        take_over_from_parent();
}
