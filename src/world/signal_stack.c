#include "world/signal_stack.h"

#include "base/sys.h"
#include "os/faults.h"
#include "os/pages.h"
#include "os/process.h"
#include "os/sandbox.h"
#include "world/remembered.h"
#include "world/threads.h"

#include <sys/auxv.h>
#include <sys/mman.h>

/* The program's handlers run on it too, if they ask for an alternate stack. */
#define STACK_BYTES (256 * KIB)
#define USUAL_FRAME_BYTES (4 * KIB)
#define HANDLER_BYTES (2 * KIB)
#define MOST_STACK_BYTES (120 * MIB)

extern void *__libc_stack_end;

static THREAD_LOCAL stack_t ours, programs;
static THREAD_LOCAL bool on_fibers;

/* An ordinary mapping, so that audits read it, above an inaccessible page. */
static bool make_ours(size_t size)
{
    size = align_up(max_size(size, STACK_BYTES), page_bytes);
    if (ours.ss_sp)
        return size <= ours.ss_size;
    long guard =
        sys(mmap, 0, page_bytes + size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_STACK, -1, 0);
    if (guard < 0)
        return false;
    uintptr_t start = (uintptr_t)guard + page_bytes;
    if (sys(mprotect, start, size, PROT_READ | PROT_WRITE) < 0) {
        pages_unmap((uintptr_t)guard, page_bytes + size);
        return false;
    }
    remember_mapping(start, size);
    ours = (stack_t){.ss_sp = (void *)start, .ss_size = size};
    return true;
}

void signal_stack_provide(void)
{
    if (likely(on_fibers) || !this_thread || sandbox_is_untried())
        return;
    on_fibers = true;
    stack_t current = {0};
    if (!process_is_borrowed() && sys_extra(EXTRA_SIGNAL_STACK, sigaltstack, NULL, &current) == 0 &&
        (current.ss_flags & SS_DISABLE) && make_ours(0))
        (void)sys_extra(EXTRA_SIGNAL_STACK, sigaltstack, &ours, NULL);
}

void signal_stack_provide_if_away(void)
{
    const struct thread *thread = this_thread;
    if (on_fibers || !thread || !thread->handle)
        return;
    uintptr_t here = (uintptr_t)__builtin_frame_address(0);
    bool at_home =
        (uintptr_t)__libc_stack_end - here < MOST_STACK_BYTES ||
        thread->handle - here < (thread->stack_bytes ? thread->stack_bytes : MOST_STACK_BYTES);
    if (!at_home)
        signal_stack_provide();
}

/* Of two threads that take the same stack at the same time, at least one sees the other. */
static bool is_shared(uintptr_t start, uintptr_t end)
{
    atomic_store(&this_thread->alternate_start, start);
    atomic_store(&this_thread->alternate_end, end);
    for_each_thread (other)
        if (other != this_thread && atomic_load(&other->alternate_end) > start &&
            atomic_load(&other->alternate_start) < end)
            return true;
    return false;
}

/* Our signal may come while a handler of the program's runs there. */
static bool is_too_small(size_t size)
{
    size_t frame = getauxval(AT_MINSIGSTKSZ);
    return size < 2 * (frame ? frame : USUAL_FRAME_BYTES) + HANDLER_BYTES;
}

static void review_programs(void)
{
    sys(sigaltstack, NULL, &programs);
    uintptr_t start = (uintptr_t)programs.ss_sp;
    bool shared = is_shared(start, start + programs.ss_size);
    bool unfit = programs.ss_size ? shared || is_too_small(programs.ss_size) : on_fibers;
    if (unfit && make_ours(programs.ss_size))
        sys(sigaltstack, &ours, NULL);
}

long signal_stack_exchange(const stack_t *wanted, stack_t *old)
{
    faults_has_alternate_stack |= wanted != NULL;
    if (!this_thread || process_is_borrowed())
        return sys(sigaltstack, wanted, old);
    int saved_errno = errno;
    uint64_t mask = sys_signal_mask(SIG_BLOCK, ALL_BUT_SIGSYS);
    long result = sys(sigaltstack, wanted, old);
    if (result == 0 && old && ours.ss_sp && old->ss_sp == ours.ss_sp) {
        int on_it = old->ss_flags & SS_ONSTACK;
        *old = programs;
        old->ss_flags = programs.ss_size ? programs.ss_flags | on_it : SS_DISABLE;
    }
    if (result == 0 && wanted)
        review_programs();
    sys_signal_mask(SIG_SETMASK, mask);
    errno = saved_errno;
    return result;
}

void signal_stack_give_up(void)
{
    if (this_thread)
        atomic_store(&this_thread->alternate_end, 0);
    stack_t current = {0};
    if (!ours.ss_sp || sys(sigaltstack, NULL, &current) < 0 ||
        (current.ss_sp == ours.ss_sp &&
         sys(sigaltstack, &(stack_t){.ss_flags = SS_DISABLE}, NULL) < 0))
        return;
    forget_mapping((uintptr_t)ours.ss_sp, ours.ss_size);
    pages_unmap((uintptr_t)ours.ss_sp - page_bytes, page_bytes + ours.ss_size);
    ours = (stack_t){0};
    on_fibers = false;
}
