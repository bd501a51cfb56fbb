/* What the cases about stops share. They are linked with the library. */
#ifndef STOPS_H
#define STOPS_H

#include "registers.h"
#include "table.h"
#include <linux/filter.h>
#include <linux/futex.h>
#include <linux/seccomp.h>
#include <markus.h>
#include <stddef.h>
#include <sys/prctl.h>

static inline struct markus_stats stats(void)
{
    struct markus_stats now;
    markus_get_stats(&now, sizeof now);
    return now;
}

/* Audits that come of freeing, unlike those that are asked for, signal no blocked thread. */
static inline void churn_through_audits(unsigned count)
{
    uint64_t wanted = stats().audits + count;
    await(stats().audits >= wanted, churn(churn_divisor * 256 * KIB));
}

/* The thread sets `id` just before it waits. */
static inline void await_sleep(const atomic_int *id)
{
    await(*id && is_asleep(*id), nap(1));
}

/* Every call is allowed, but the library cannot know that: the filter looks at the caller. */
static inline void install_lenient_filter(void)
{
    struct sock_filter rules[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, instruction_pointer)),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    need(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
    need(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){2, rules}) == 0);
}

/* As after setuid. Root could read its own calls all the same. */
static inline void hide_calls(void)
{
    need((getuid() || setuid(65534) == 0) && prctl(PR_SET_DUMPABLE, 0) == 0);
}

struct raw_action {
    void (*handler)(int, siginfo_t *, void *);
    unsigned long flags;
    void (*restorer)(void);
    uint64_t mask;
};

/* Sets a handler where the library cannot see. It borrows glibc's way of returning from one. */
static inline void handle_inline(int number, void *handler, unsigned long flags)
{
    struct raw_action action = {0};
    signal(SIGWINCH, SIG_IGN);
    must(INLINE(rt_sigaction, SIGWINCH, NULL, &action, sizeof action.mask) == 0);
    action.handler = handler;
    action.flags |= flags;
    must(INLINE(rt_sigaction, number, &action, NULL, sizeof action.mask) == 0);
}

#endif
