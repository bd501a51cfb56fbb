/* Each context needs class stacks of its own, also when a library that was built without the
 * compiler switches between them. A caller that has none goes straight to glibc. */
#include "audit/audit.h"
#include "base/arch.h"
#include "os/next.h"
#include "runtime/class_stacks.h"
#include "world/signal_stack.h"

static int swap_with_stacks(ucontext_t *from, const ucontext_t *to)
{
    struct stack_bookmark bookmark;
    markus_rt_stack_save(&bookmark, CROSSING_SWAPCONTEXT);
    int result = NEXT(swapcontext)(from, to);
    markus_rt_stack_restore(&bookmark);
    return result;
}

static int set_with_stacks(const ucontext_t *to)
{
    struct stack_bookmark bookmark;
    markus_rt_stack_save(&bookmark, CROSSING_SWAPCONTEXT);
    int result = NEXT(setcontext)(to);
    markus_rt_stack_restore(&bookmark);
    return result;
}

__attribute__((used)) static void *choose_swapcontext(void)
{
    audit_try_sandbox();
    signal_stack_provide();
    return class_stacks_in_use() ? swap_with_stacks : NEXT(swapcontext);
}

__attribute__((used)) static void *choose_setcontext(void)
{
    audit_try_sandbox();
    signal_stack_provide();
    return class_stacks_in_use() ? set_with_stacks : NEXT(setcontext);
}

ARCH_FORWARD_AFTER(swapcontext, choose_swapcontext);
ARCH_FORWARD_AFTER(setcontext, choose_setcontext);
