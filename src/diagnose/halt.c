#include "diagnose/halt.h"

#include "audit/audit.h"
#include "os/work.h"
#include "world/stop.h"

#define LOCK_PATIENCE_NS (3 * NS_PER_S)
#define THREAD_PATIENCE_NS NS_PER_S

static struct stop stop;

bool halt_begin(void)
{
    if (!audit_is_possible() || !work_hold(LOCK_PATIENCE_NS))
        return false;
    if (!lock_acquire_within(&registry_lock, LOCK_PATIENCE_NS)) {
        work_resume();
        return false;
    }
    /* If some thread does not stop, the others are held all the same. */
    stop = stop_begin(THREAD_PATIENCE_NS, CURIOUS_OF_ALL);
    return true;
}

void halt_end(void)
{
    stop_end(&stop);
    lock_release(&registry_lock);
    work_resume();
}
