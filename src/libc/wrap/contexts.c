/* Each context needs class stacks of its own, also when a library that was built without the
 * compiler switches between them. A caller that has none goes straight to glibc. */
#include "audit/audit.h"
#include "base/arch.h"
#include "os/next.h"
#include "runtime/class_stacks.h"
#include "world/signal_stack.h"

#define DEFINE_SWITCH(name, parameters, arguments)                      \
    static int name##_with_stacks parameters                            \
    {                                                                   \
        struct stack_bookmark bookmark;                                 \
        markus_rt_stack_save(&bookmark, CROSSING_SWAPCONTEXT);          \
        int result = NEXT(name) arguments;                              \
        markus_rt_stack_restore(&bookmark);                             \
        return result;                                                  \
    }                                                                   \
    __attribute__((used)) static void *choose_##name(void)              \
    {                                                                   \
        audit_try_sandbox();                                            \
        signal_stack_provide();                                         \
        return class_stacks_in_use() ? name##_with_stacks : NEXT(name); \
    }                                                                   \
    ARCH_FORWARD_AFTER(name, choose_##name)

DEFINE_SWITCH(swapcontext, (ucontext_t * from, const ucontext_t *to), (from, to));
DEFINE_SWITCH(setcontext, (const ucontext_t *to), (to));
