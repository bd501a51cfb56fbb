#include "os/scheduling.h"

#include "base/sys.h"
#include "os/process.h"
#include "os/sandbox.h"

#include <sched.h>
#include <sys/resource.h>

enum { KERNEL_NICE_BIAS = 20 }; /* the kernel returns this minus the nice value */

/* Of a thread, or of the caller if `id` is 0. */
static struct scheduling scheduling_of(pid_t id)
{
    struct scheduling found = {.policy = (int)sys(sched_getscheduler, id)};
    found.nice = KERNEL_NICE_BIAS - (int)sys(getpriority, PRIO_PROCESS, id);
    if (found.policy != SCHED_OTHER)
        sys(sched_getparam, id, &found.priority);
    return found;
}

static int plain_policy(struct scheduling scheduling)
{
    return scheduling.policy & ~SCHED_RESET_ON_FORK;
}

static bool is_real_time(struct scheduling scheduling)
{
    return scheduling.policy > 0 && plain_policy(scheduling) != SCHED_OTHER &&
           plain_policy(scheduling) != SCHED_BATCH && plain_policy(scheduling) != SCHED_IDLE;
}

/* Real-time threads count as the best of the others: they lend their priority when they wait. */
static int lowliness(struct scheduling scheduling)
{
    if (is_real_time(scheduling))
        return PRIO_MIN;
    return plain_policy(scheduling) == SCHED_IDLE ? PRIO_MAX : scheduling.nice;
}

static bool is_below(struct scheduling own, struct scheduling process)
{
    return own.policy >= 0 && process.policy >= 0 &&
           lowliness(own) > (is_real_time(process) ? process.nice : lowliness(process));
}

bool scheduling_set(pid_t id, struct scheduling wanted)
{
    long refused = sys(setpriority, PRIO_PROCESS, id, wanted.nice);
    return sys(sched_setscheduler, id, wanted.policy, &wanted.priority) == 0 && !refused;
}

bool scheduling_adopt(void)
{
    if (!sandbox_allows(EXTRA_SCHEDULING))
        return true;
    cpu_set_t processors;
    if (sys(sched_getaffinity, process_id(), sizeof processors, &processors) > 0)
        sys(sched_setaffinity, 0, sizeof processors, &processors);
    struct scheduling process = scheduling_of(process_id());
    return scheduling_set(0, process) || !is_below(scheduling_of(0), process);
}

bool scheduling_raise(pid_t id, struct scheduling *own)
{
    if (id == process_id() || !sandbox_allows(EXTRA_SCHEDULING))
        return false;
    struct scheduling process = scheduling_of(process_id());
    *own = scheduling_of(id);
    if (!is_below(*own, process))
        return false;
    scheduling_set(id, (struct scheduling){SCHED_OTHER | (own->policy & SCHED_RESET_ON_FORK), 0,
                                           process.nice});
    return true;
}

bool scheduling_is_real_time(void)
{
    return sandbox_enter(EXTRA_SCHEDULING) && sandbox_leave_with(is_real_time(scheduling_of(0)));
}
