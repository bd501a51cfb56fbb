#include "os/aside.h"

#include "base/lock.h"
#include "base/sys.h"
#include "os/mte.h"
#include "os/own_thread.h"

/* Enough to step over what arch_call_on_stack leaves below its caller's frame. */
enum { SAVED_REGISTERS_BYTES = 512 };

static uintptr_t origin;
static uint64_t program_mask;

bool aside_prepare(void)
{
    return own_stack_for_audits();
}

static void take_signals(void *unused)
{
    (void)unused;
    lock_breathe_with(NULL);
    sys_signal_mask(SIG_SETMASK, sys_signal_mask(SIG_SETMASK, program_mask));
}

/* The holder of a lock may have been suspended by the program's own collector, which now waits for
 * this thread to take a signal too, on the stack that it knows. */
static void breathe(void)
{
    arch_call_on_stack(take_signals, NULL, (void *)align_down(origin - SAVED_REGISTERS_BYTES, 16));
    lock_breathe_with(breathe);
}

bool aside_run(void (*body)(void *), void *argument)
{
    if (own_thread_is_caller()) {
        body(argument);
        return true;
    }
    void *top = own_stack_for_audits();
    if (!top)
        return false;
    program_mask = sys_signal_mask(SIG_BLOCK, ALL_BUT_SIGSYS);
    origin = (uintptr_t)__builtin_frame_address(0);
    lock_breathe_with(breathe);
    bool was_unchecked = mte_override(true);
    arch_call_on_stack(body, argument, top);
    mte_override(was_unchecked);
    lock_breathe_with(NULL);
    origin = 0;
    sys_signal_mask(SIG_SETMASK, program_mask);
    return true;
}

void aside_hold_signals(bool held)
{
    /* A fork may stop the program too, while another thread is aside. */
    if (origin && lock_held(LOCK_AUDIT) && !own_thread_is_caller())
        lock_breathe_with(held ? NULL : breathe);
}

uintptr_t aside_origin(void)
{
    return origin;
}
