/* Work that holds other threads up is scheduled as the process is, which is to say as its first
 * thread is, whatever the thread that happens to start it. Under seccomp, all of this does nothing.
 */
#ifndef MARKUS_OS_SCHEDULING_H
#define MARKUS_OS_SCHEDULING_H

#include "base/base.h"

#include <sys/types.h>

struct scheduling {
    int policy, priority, nice;
};

/* Gives the caller the process's scheduling and affinity. Returns false if it remains lowly: if it
 * gets less of a busy processor. */
bool scheduling_adopt(void);

/* Raises a lowly thread to the process's scheduling, if that is allowed. Returns whether it was
 * lowly, in which case `own` is what scheduling_set must put back. An id of 0 is the caller. */
bool scheduling_raise(pid_t id, struct scheduling *own);
bool scheduling_set(pid_t id, struct scheduling wanted);

bool scheduling_is_real_time(void);

#endif
