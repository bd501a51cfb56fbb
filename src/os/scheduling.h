/* Work that holds other threads up is scheduled as the process is, which is to say as its first
 * thread is, whatever the thread that happens to start it. Under seccomp, all of this does nothing.
 */
#ifndef MARKUS_OS_SCHEDULING_H
#define MARKUS_OS_SCHEDULING_H

#include "base/base.h"

struct scheduling {
    int policy, priority, nice;
};

/* Whether the caller gets less of a busy processor than the process does. */
bool scheduling_is_lowly(void);

/* Gives the caller the process's scheduling and affinity. Returns false if it remains lowly. */
bool scheduling_adopt(void);

/* Raises a lowly caller to the process's scheduling, if it may. Returns whether it has, in which
 * case `own` is what scheduling_set must put back. */
bool scheduling_raise(struct scheduling *own);
bool scheduling_set(struct scheduling wanted);

bool scheduling_is_real_time(void);

#endif
