#include "process/exclusion.h"

#include "audit/crew.h"
#include "audit/handover.h"
#include "audit/snapshot.h"
#include "base/stats.h"
#include "base/sys.h"
#include "os/process.h"
#include "os/work.h"

/* glibc's longjmp and its cancellation both call what is registered this way. */
void _pthread_cleanup_push(struct _pthread_cleanup_buffer *, void (*)(void *), void *);
void _pthread_cleanup_pop(struct _pthread_cleanup_buffer *, int execute);

static void on_jump(void *unused)
{
    (void)unused;
    work_abandon();
    stats_count_waits(true);
}

void exclusion_begin(struct exclusion *exclusion, enum exclusion_kind kind)
{
    /* Without an id there is no heap: the program is excluded, or has not needed us yet. */
    exclusion->kind = kind && process_id() && audit_is_possible() ? kind : EXCLUDE_NOTHING;
    if (!exclusion->kind)
        return;
    _pthread_cleanup_push(&exclusion->on_jump, on_jump, NULL);
    uint64_t began = stats_wait_begins();
    if (kind == EXCLUDE_STEPS) {
        work_hold(FOREVER);
        snapshot_dismiss();
    } else {
        work_take_over();
        int saved_errno = errno;
        uint64_t mask = sys_signal_mask(SIG_BLOCK, DEFERRABLE_SIGNALS);
        crew_end();
        sys_signal_mask(SIG_SETMASK, mask);
        errno = saved_errno;
    }
    stats_wait_ends(began);
}

void exclusion_end(struct exclusion *exclusion)
{
    if (!exclusion->kind)
        return;
    (exclusion->kind == EXCLUDE_STEPS ? work_resume : work_end)();
    _pthread_cleanup_pop(&exclusion->on_jump, false);
}
