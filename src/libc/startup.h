/* Start-up, and each thread's first and last contact with us. */
#ifndef MARKUS_LIBC_STARTUP_H
#define MARKUS_LIBC_STARTUP_H

#include "base/base.h"

enum role {
    ROLE_UNDECIDED,
    ROLE_SERVING,
    ROLE_BYPASSED, /* the program has a malloc of its own, though ours works if it is called */
    ROLE_EXCLUDED, /* by the exclude option or by libmarkus.a: every call goes to glibc */
};

INTERNAL enum role role;

/* Other libraries' constructors may call us before ours has run. */
COLD void startup_slow(void);

static inline bool startup_unless_excluded(void)
{
    if (unlikely(role == ROLE_UNDECIDED))
        startup_slow();
    return role != ROLE_EXCLUDED;
}

/* Makes the calling thread known to audits, and counts it among those that keep the process alive.
 * `stack_bytes` may be 0. */
void thread_arrives(size_t stack_bytes);

/* The calling thread is ending. If it is the last, so do ours. */
void thread_leaves(void);

void threads_recount_after_fork(void);

/* Whether a thread may be started on behalf of code that called us from `caller`. */
bool may_start_threads(const void *caller);

#endif
