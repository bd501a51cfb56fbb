#include "libc/wrap/fork.h"

#include "audit/handover.h"
#include "base/sys.h"
#include "diagnose/diagnose.h"
#include "diagnose/launches.h"
#include "os/aliases.h"
#include "os/next.h"
#include "process/startup.h"
#include "runtime/heap_copy.h"
#include "world/gate.h"

#include <errno.h>
#include <gnu/libc-version.h>
#include <pthread.h>
#include <sched.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

/* glibc exports these without declaring them. */
void _IO_list_lock(void), _IO_list_unlock(void), _IO_list_resetlock(void);
int __register_atfork(void (*)(void), void (*)(void), void (*)(void), void *);

static THREAD_LOCAL bool handlers_prepared;

/* pthread_atfork allocates under a lock that fork takes back after each handler, so it must not run
 * while a fork holds the heap. Recursive, because a signal handler may fork. */
static pthread_mutex_t handler_list = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;

/* Two heaps lie in shared memory, which the kernel does not copy. */
static void copy_begins(bool prepared)
{
    heap_copy_before_fork(prepared);
    if (prepared)
        diagnose_before_fork();
}

static void copy_ends(bool in_child)
{
    (in_child ? heap_copy_after_fork_in_child : heap_copy_after_fork_in_parent)();
    diagnose_after_fork(in_child);
}

static void before_fork(void)
{
    /* A handler that forked now would wait for a recursive lock that does not know its owner yet,
     * and one that jumped out would leave the locks taken. */
    uint64_t mask = sys_signal_mask(SIG_BLOCK, DEFERRABLE_SIGNALS);
    pthread_mutex_lock(&handler_list);
    /* fork takes this lock after the handlers, and its holder may be waiting for malloc. */
    _IO_list_lock();
    handlers_prepared = audit_before_fork(true, mask);
    copy_begins(handlers_prepared);
}

static void after_fork_in_parent(void)
{
    /* First, because the other call lets in signals, whose handlers may fork. */
    bool prepared = handlers_prepared;
    copy_ends(false);
    _IO_list_unlock();
    pthread_mutex_unlock(&handler_list);
    if (prepared)
        audit_after_fork_in_parent();
}

static void take_over(void)
{
    threads_recount_after_fork();
    audit_notice_fork(true);
}

static void after_fork_in_child(void)
{
    copy_ends(true);
    _IO_list_resetlock();
    handler_list = (pthread_mutex_t)PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
    take_over();
}

void fork_install_handlers(void)
{
    static _Atomic bool installed;
    if (startup_unless_excluded() && !atomic_exchange(&installed, true))
        NEXT(__register_atfork)(before_fork, after_fork_in_parent, after_fork_in_child, NULL);
}

/* Ours must come first, so that everybody else's handlers run while malloc works. */
EXPORT int __register_atfork(void (*before)(void), void (*parent)(void), void (*child)(void),
                             void *owner)
{
    fork_install_handlers();
    __typeof__(__register_atfork) *add = NEXT(__register_atfork);

    /* An older fork keeps its lock through the handlers, and so takes the two in the other order.
     */
    if (strverscmp(gnu_get_libc_version(), "2.36") < 0)
        return add(before, parent, child, owner);
    pthread_mutex_lock(&handler_list);
    int error = add(before, parent, child, owner);
    pthread_mutex_unlock(&handler_list);
    return error;
}

/* Since glibc 2.41, fork takes one more lock after the handlers, under which popen allocates. */
EXPORT FILE *popen(const char *command, const char *mode)
{
    launches_mend_environ();
    _IO_list_lock();
    FILE *stream = NEXT(popen)(command, mode);
    _IO_list_unlock();
    return stream;
}

bool raw_fork_begins(void)
{
    bool prepared = startup_unless_excluded() &&
                    audit_before_fork(false, sys_signal_mask(SIG_BLOCK, DEFERRABLE_SIGNALS));
    copy_begins(prepared);
    return prepared;
}

void raw_fork_ends(bool prepared, long result)
{
    int saved_errno = errno;
    copy_ends(result == 0);
    if (prepared && result == 0)
        take_over();
    else if (prepared)
        audit_after_fork_in_parent();
    errno = saved_errno;
}

EXPORT pid_t _Fork(void)
{
    bool prepared = raw_fork_begins();
    pid_t child = NEXT(_Fork)();
    raw_fork_ends(prepared, child);
    return child;
}

__attribute__((used)) static void *choose_vfork(void)
{
    gate_share_storage(false);
    return NEXT(vfork);
}

ARCH_FORWARD_AFTER(vfork, choose_vfork);

struct child_start {
    int (*body)(void *);
    void *argument;
    bool prepared;
    void *stack; /* if not NULL, the one to move to */
    int status;
};

static void run_body(void *argument)
{
    struct child_start *start = argument;
    start->status = start->body(start->argument);
}

/* The child has a copy of the parent's stack, so it can read `start` there. */
static int start_child(void *argument)
{
    struct child_start *start = argument;
    raw_fork_ends(start->prepared, 0);
    if (!start->stack)
        return start->body(start->argument);
    arch_call_on_stack(run_body, start, (void *)align_down((uintptr_t)start->stack, 16));
    return start->status;
}

EXPORT int clone(int (*body)(void *), void *stack, int flags, void *argument, ...)
{
    va_list rest;
    va_start(rest, argument);
    pid_t *parent_id = va_arg(rest, pid_t *);
    void *tls = va_arg(rest, void *);
    pid_t *child_id = va_arg(rest, pid_t *);
    va_end(rest);

    if ((flags & CLONE_VM) && !(flags & CLONE_SETTLS))
        gate_share_storage(!(flags & CLONE_VFORK));
    if (!body || (flags & (CLONE_VM | CLONE_SETTLS)))
        return NEXT(clone)(body, stack, flags, argument, parent_id, tls, child_id);
    struct child_start start = {body, argument, raw_fork_begins(), NULL, 0};
    if (is_aliased((uintptr_t)stack)) { /* the child is born without the spans */
        start.stack = stack;
        stack = heap_copy_first_stack();
    }
    int child = NEXT(clone)(start_child, stack, flags, &start, parent_id, tls, child_id);
    raw_fork_ends(start.prepared, child);
    return child;
}
