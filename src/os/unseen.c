#include "os/unseen.h"

#include "base/sys.h"
#include "os/next.h"
#include "os/own_thread.h"
#include "os/sandbox.h"

#include <linux/close_range.h>
#include <sched.h>

/* The caller sleeps meanwhile, so its stack is free from a little below its frame. */
enum { CALLER_BYTES = 1024 };

struct errand {
    void (*body)(void *);
    void *argument;
};

/* qemu-user refuses a thread that is not like pthread_create's. */
static bool refused;

bool unseen_is_possible(void)
{
    return !refused && sandbox_allows_extras();
}

static int run(void *argument)
{
    const struct errand *errand = argument;
    if (sys(close_range, 0, ~0U, CLOSE_RANGE_UNSHARE) < 0)
        sys(unshare, CLONE_FILES);
    errand->body(errand->argument);
    return 0;
}

void unseen_run(void (*body)(void *), void *argument)
{
    const int flags = CLONE_VM | CLONE_FS | CLONE_FILES | CLONE_SIGHAND | CLONE_THREAD |
                      CLONE_SYSVSEM | CLONE_VFORK;
    struct errand errand = {body, argument};
    pid_t id = -1;
    if (unseen_is_possible()) {
        int saved_errno = errno;
        uint64_t mask = sys_signal_mask(SIG_BLOCK, UINT64_MAX);
        id = NEXT(clone)(run, (void *)align_down((uintptr_t)&errand - CALLER_BYTES, 16), flags,
                         &errand);
        sys_signal_mask(SIG_SETMASK, mask);
        refused = id < 0 && errno != EAGAIN && errno != ENOMEM;
        errno = saved_errno;
    }
    if (id < 0)
        body(argument);
    else
        await_thread_gone(id);
}
