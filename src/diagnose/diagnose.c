#include "diagnose/diagnose.h"

#include "audit/audit.h"
#include "base/lock.h"
#include "base/options.h"
#include "base/sys.h"
#include "diagnose/dangling.h"
#include "diagnose/fault_report.h"
#include "diagnose/pointers.h"
#include "diagnose/sites.h"
#include "heap/quarantine.h"
#include "os/mte.h"
#include "os/own_thread.h"
#include "os/work.h"

void diagnose_start_heap(void)
{
    checked_start_heap();
    if (checks.serialised)
        pointers_observe();
}

void diagnose_construct(void)
{
    if (checks.sites)
        sites_load_unwinder();
    if (option(report_faults) || option(revoke) || fault_explainer)
        fault_report_start();
}

void diagnose_at_exit(const void *caller)
{
    if (checks.sites)
        dangling_record(caller);
    if (checks.free_check && audit_is_possible() && work_hold(FOREVER)) {
        bool was_unchecked = mte_override(true);
        quarantine_inspect_all();
        mte_override(was_unchecked);
        work_resume();
    }
}

struct visit {
    struct site site;
    bool locked;
};

/* With revoke, an audit must not stop a thread that is computing with the addresses of slots. */
static void enter(struct visit *visit, const void *caller)
{
    if (checks.sites && caller)
        site_capture(&visit->site, caller);
    visit->locked = !lock_any_held() && !own_thread_is_caller();
    if (visit->locked) {
        audit_notice_fork(false);
        work_begin(FOREVER);
    }
}

static void *leave(const struct visit *visit, void *allocated)
{
    if (checks.sites && allocated) {
        struct placed block = placed_around((uintptr_t)allocated);
        *note_of_sites(&block) = (struct site_note){.allocated = site_number(&visit->site)};
    }
    if (visit->locked)
        work_end();
    return allocated;
}

void *diagnose_allocate(struct request request, const void *caller)
{
    struct visit visit = {0};
    enter(&visit, caller);
    return leave(&visit, checked_allocate(request));
}

bool diagnose_free(void *address, const void *caller)
{
    struct visit visit = {0};
    enter(&visit, caller);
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
    struct visit visit = {0};
    enter(&visit, caller);
    return leave(&visit, checked_resize(address, size));
}

struct placed diagnose_find(uintptr_t address)
{
    struct visit visit;
    enter(&visit, NULL);
    struct placed block = placed_around(address);
    leave(&visit, NULL);
    return block;
}
