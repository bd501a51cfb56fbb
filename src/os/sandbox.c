#include "os/sandbox.h"

#include "base/options.h"

#include <sys/prctl.h>

/* The thread that we wait for may be suspended, or be the one that a handler has interrupted. */
#define PATIENCE_NS (1 * NS_PER_S)
#define NAP_NS (20 * NS_PER_US)

/* By the filters that the process was started under, and by those added since. */
static _Atomic unsigned inherited = EVERY_EXTRA, added = EVERY_EXTRA;

static _Atomic bool untried, has_broker;
static _Atomic unsigned calls_under_way;

static unsigned known(void)
{
    return load_relaxed(&inherited) & atomic_load(&added);
}

static bool is_filtered(void)
{
    /* EINVAL means a kernel without seccomp; any other error comes from a filter. */
    long mode = sys(prctl, PR_GET_SECCOMP);
    return mode != 0 && mode != -EINVAL;
}

/* The kernel tells of a first filter. A further one shows only in no_new_privs, which a process
 * without privileges must set first. */
static void look_for_inline_filter(void)
{
    unsigned extras = known();
    if (extras & EXTRA_ANYTHING
            ? is_filtered()
            : (extras & EXTRA_NO_NEW_PRIVS_UNSET) && sys(prctl, PR_GET_NO_NEW_PRIVS))
        /* Unless another thread has just told us of it. */
        atomic_compare_exchange_strong(&added, &(unsigned){EVERY_EXTRA}, 0);
}

bool sandbox_expects(enum extra extra)
{
    return option(syscalls) == SYSCALLS_AUTO ? known() & extra : option(syscalls) == SYSCALLS_ALL;
}

bool sandbox_allows(enum extra extra)
{
    if (option(syscalls) == SYSCALLS_AUTO && (known() & extra))
        look_for_inline_filter();
    return sandbox_expects(extra);
}

bool sandbox_enter(enum extra extra)
{
    if (!sandbox_expects(extra))
        return false;
    atomic_fetch_add(&calls_under_way, 1);
    bool allowed = sandbox_allows(extra);
    if (!allowed)
        sandbox_leave();
    return allowed;
}

void sandbox_leave(void)
{
    atomic_fetch_sub(&calls_under_way, 1);
}

void sandbox_init(void)
{
    if (option(syscalls) == SYSCALLS_AUTO && load_relaxed(&added) == EVERY_EXTRA && is_filtered()) {
        store_relaxed(&inherited, 0);
        store_relaxed(&untried, true);
    }
}

void sandbox_after_fork(void)
{
    atomic_store(&calls_under_way, 0);
}

bool sandbox_is_untried(void)
{
    return load_acquire(&untried);
}

void sandbox_try(void)
{
    if (load_relaxed(&untried) && !load_relaxed(&has_broker))
        store_relaxed(&inherited, extras_try());
    store_release(&untried, false);
}

void sandbox_note_filter(uintptr_t program)
{
    atomic_store(&untried, false); /* the new filter may forbid the trial itself */
    look_for_inline_filter();
    unsigned allowed = program && !load_relaxed(&has_broker) ? extras_allowed_by(program) : 0;
    if (!(atomic_fetch_and(&added, allowed) & ~allowed))
        return;
    for (uint64_t ns = 0; ns < PATIENCE_NS && atomic_load(&calls_under_way); ns += NAP_NS)
        sys_nap(NAP_NS);
}

void sandbox_note_broker(void)
{
    store_relaxed(&has_broker, true);
}

bool sandbox_is_brokered(void)
{
    return load_relaxed(&has_broker) && !(known() & EXTRA_ANYTHING);
}
