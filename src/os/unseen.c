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

/* When the last of these threads looked. */
static bool traced;

bool unseen_is_possible(void)
{
    return !refused && !traced && sandbox_expects(EXTRA_OWN_DESCRIPTORS);
}

/* A debugger is not told of the thread, so one of its breakpoints would end the process. Until it
 * is known that there is none, call nothing of libc's. */
static bool is_traced(void)
{
    static const char label[] = "\nTracerPid:\t";
    char text[512];
    sys_read_file("/proc/self/status", text, sizeof text);
    size_t matched = 0;
    for (const char *at = text; *at; at++) {
        if (!label[matched])
            return *at != '0';
        matched = *at == label[matched] ? matched + 1 : *at == label[0];
    }
    return false;
}

static int run(void *argument)
{
    const struct errand *errand = argument;
    if (sys(close_range, 0, ~0U, CLOSE_RANGE_UNSHARE) < 0)
        sys(unshare, CLONE_FILES);
    traced = is_traced();
    if (!traced)
        errand->body(errand->argument);
    return 0;
}

void unseen_run(void (*body)(void *), void *argument)
{
    const int flags = CLONE_VM | CLONE_FS | CLONE_FILES | CLONE_SIGHAND | CLONE_THREAD |
                      CLONE_SYSVSEM | CLONE_VFORK | CLONE_UNTRACED;
    struct errand errand = {body, argument};
    pid_t id = -1;
    if (!refused && sandbox_allows(EXTRA_OWN_DESCRIPTORS)) {
        int saved_errno = errno;
        uint64_t mask = sys_signal_mask(SIG_BLOCK, UINT64_MAX);
        id = NEXT(clone)(run, (void *)align_down((uintptr_t)&errand - CALLER_BYTES, 16), flags,
                         &errand);
        sys_signal_mask(SIG_SETMASK, mask);
        refused = id < 0 && errno != EAGAIN && errno != ENOMEM;
        errno = saved_errno;
    }
    if (id >= 0)
        await_thread_gone(id);
    if (id < 0 || traced)
        body(argument);
}
