/* Which system calls may be made. A seccomp filter can kill for a call that it does not know, so
 * under one we make only the basic calls of docs/manual/system-calls.md, and the extras that it is
 * known to allow. Locks: none, unless stated. */
#ifndef MARKUS_OS_SANDBOX_H
#define MARKUS_OS_SANDBOX_H

#include "base/sys.h"
#include "os/extras.h"

/* For making plans, with no system call. The answer can change either way. */
bool sandbox_expects(enum extra extra);

/* For just before the calls. A filter can be installed inline, so a yes costs one quick prctl. */
bool sandbox_allows(enum extra extra);

/* For a call that is in no group. */
static inline bool sandbox_allows_extras(void)
{
    return sandbox_allows(EXTRA_ANYTHING);
}

/* The same, and another thread's filter waits until sandbox_leave, which must follow a yes soon.
 * It waits for the holder of LOCK_AUDIT in any case. */
bool sandbox_enter(enum extra extra);
void sandbox_leave(void);

/* One brief call, or -EPERM. */
#define sys_extra(extra, ...) (sandbox_enter(extra) ? sandbox_leave_with(sys(__VA_ARGS__)) : -EPERM)

static inline long sandbox_leave_with(long result)
{
    sandbox_leave();
    return result;
}

void sandbox_init(void);
void sandbox_after_fork(void);

/* A filter that the process was started under allows no extras until it has been tried, which takes
 * a child process. Locks: for the second, LOCK_AUDIT, with signals blocked. */
bool sandbox_is_untried(void);
void sandbox_try(void);

/* The program is about to install this struct sock_fprog, or with 0 to enter the strict mode. */
void sandbox_note_filter(uintptr_t program);

/* Firefox's sandbox opens files through a broker, and reports attempts on most of /proc. */
void sandbox_note_broker(void);
bool sandbox_is_brokered(void);

#endif
