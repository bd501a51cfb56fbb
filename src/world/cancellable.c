#include "world/cancellable.h"

#include "base/sys.h"
#include "os/modules.h"
#include "os/next.h"

#include <pthread.h>

/* Of a thread's state of cancellation, within its descriptor. */
static size_t state_offset;

void cancellable_init(void)
{
    /* glibc describes the field for debuggers. */
    static const char name[] = "_thread_db_pthread_cancelhandling";
    const struct {
        uint32_t bits, count, offset;
    } *field = module_address_of(modules_find_definer(modules_first(), name), name);
    state_offset = field ? field->offset : 0;
}

void *cancellable_recognise(const ucontext_t *context, struct system_call *call)
{
    if (!state_offset || !next_is_glibc((const void *)call->ip))
        return NULL;
    return arch_context_cancellable(context, call, glibc_code_start, glibc_code_bytes);
}

long cancellable_make(void *function, const struct system_call *call)
{
    long (*make)(uintptr_t state, long number, long, long, long, long, long, long) = function;
    const long *a = call->arguments;
    return make ? make(pthread_self() + state_offset, call->number, a[0], a[1], a[2], a[3], a[4],
                       a[5])
                : arch_syscall(call->number, a[0], a[1], a[2], a[3], a[4], a[5]);
}
