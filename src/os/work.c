#include "os/work.h"

#include "base/lock.h"
#include "base/sys.h"
#include "os/own_thread.h"

/* Work goes on for this long between two calls that it lets by, or forks could starve it. */
#define LEAST_TURN_NS (500 * NS_PER_US)
#define ASK_AGAIN_NS (1 * NS_PER_MS)
#define NAP_NS (20 * NS_PER_US)

static struct lock audit_lock = LOCK_OF_RANK(LOCK_AUDIT), step_lock = LOCK_OF_RANK(LOCK_STEP);
static uint64_t turn_began_ns;

/* Flags that waiters keep setting, and not counts, since a waiter may leave by siglongjmp. */
static _Atomic bool step_wanted, end_wanted;

static bool ask_for(struct lock *lock, _Atomic bool *wanted, uint64_t timeout_ns)
{
    uint64_t left = timeout_ns;
    for (bool got = lock_try(lock); !got;
         left -= left == FOREVER ? 0 : min_size(left, ASK_AGAIN_NS)) {
        if (!left)
            return false;
        atomic_store(wanted, true);
        got = lock_acquire_within(lock, ASK_AGAIN_NS);
    }
    store_relaxed(wanted, false);
    return true;
}

bool work_begin(uint64_t timeout_ns)
{
    if (!lock_acquire_within(&audit_lock, timeout_ns))
        return false;
    store_relaxed(&end_wanted, false);
    if (lock_acquire_within(&step_lock, timeout_ns))
        return true;
    lock_release(&audit_lock);
    return false;
}

void work_end(void)
{
    lock_release(&step_lock);
    lock_release(&audit_lock);
}

bool work_is_under_way(void)
{
    return load_relaxed(&audit_lock.word);
}

bool work_step(void)
{
    if (unlikely(load_relaxed(&step_wanted)) && lock_held(LOCK_AUDIT) &&
        !lock_held_from(LOCK_STEP + 1) && now_ns() - turn_began_ns >= LEAST_TURN_NS) {
        lock_release(&step_lock);
        for (uint64_t ns = 0; ns < ASK_AGAIN_NS && load_relaxed(&step_wanted); ns += NAP_NS)
            sys_nap(NAP_NS);
        lock_acquire(&step_lock);
        store_relaxed(&step_wanted, false);
        turn_began_ns = now_ns();
    }
    return likely(!load_relaxed(&end_wanted)) || !own_thread_is_caller();
}

void work_take_over(void)
{
    ask_for(&audit_lock, &end_wanted, FOREVER);
    lock_acquire(&step_lock);
}

bool work_hold(uint64_t timeout_ns)
{
    return ask_for(&step_lock, &step_wanted, timeout_ns);
}

void work_resume(void)
{
    lock_release(&step_lock);
}

void work_abandon(void)
{
    lock_abandon(&step_lock);
    lock_abandon(&audit_lock);
}

bool work_forget(void)
{
    lock_break(&step_lock);
    return lock_break(&audit_lock);
}
