#include "diagnose/fault_report.h"

#include "audit/audit.h"
#include "base/report.h"
#include "base/sys.h"
#include "diagnose/pointers.h"
#include "harden/notes.h"
#include "os/mte.h"
#include "os/process.h"
#include "scan/kernel.h"
#include "world/handlers.h"

typedef void signal_handler(int, siginfo_t *, void *);

/* Newer than some supported headers. */
enum { EXPOSE_TAG_BITS = 0x800 };

void (*fault_explainer)(const siginfo_t *info, const void *context);

static bool started;
static signal_handler *_Atomic program_handler;
static bool program_wants_info;

/* A lock that a forked child may break: it holds the id of the process that took it. Its holder
 * has signals blocked. It guards the two above, and the action in the kernel. */
static _Atomic pid_t changing;
static THREAD_LOCAL uint64_t mask_before;
static THREAD_LOCAL bool stepped_back_already;

static void describe(uintptr_t fault)
{
    uintptr_t address = pointer_before_revocation(fault & ADDRESS_MASK);
    if (lock_any_held()) /* the fault is ours, and the heap cannot be asked */
        return;
    struct placed block = placed_around(address);
    ptrdiff_t offset = (ptrdiff_t)(address - block.start);
    if (block.around.start && block.around.state == SLOT_QUARANTINED)
        report("use after free of %p (%zu bytes) at offset %td", (void *)block.start, block.size,
               offset);
    else if (block.around.large && (size_t)offset >= block.size)
        report("%s of %p (%zu bytes) at offset %td", offset < 0 ? "underflow" : "overflow",
               (void *)block.start, block.size, offset);
}

static void on_fault(int number, siginfo_t *info, void *context)
{
    if (info->si_code > 0 && fault_explainer)
        fault_explainer(info, context);
    if (info->si_code > 0)
        describe((uintptr_t)info->si_addr);
    signal_handler *handler = load_acquire(&program_handler);
    if (handler) { /* one that takes a single argument ignores the others */
        handler(number, info, context);
        return;
    }
    /* A fault happens again on return, and then leaves the core dump that it would have left. */
    sys_signal_action(number, &(struct kernel_action){0}, NULL);
    if (info->si_code <= 0 || info->si_code == SI_KERNEL)
        sys(tgkill, sys_getpid(), sys_gettid(), number);
}

static void put_ours_in_front(void)
{
    struct kernel_action action = {0};

    /* An ignored signal stays ignored across exec, which a handler would undo. */
    if (sys_signal_action(SIGSEGV, NULL, &action) < 0 ||
        handlers_unwrap(action.handler) == on_fault ||
        (uintptr_t)action.handler == (uintptr_t)SIG_IGN)
        return;
    store_release(&program_handler, action.handler);
    program_wants_info = action.flags & SA_SIGINFO;
    action.handler = handlers_wrap(SIGSEGV, on_fault);
    action.flags |= SA_SIGINFO | (mte_is_on() ? EXPOSE_TAG_BITS : 0);
    arch_complete_action(&action);
    sys_signal_action(SIGSEGV, &action, NULL);
}

void fault_report_start(void)
{
    put_ours_in_front();
    started = true;
}

bool fault_report_step_back(int number)
{
    if (number != SIGSEGV || !started || stepped_back_already)
        return false;
    audit_notice_fork(false);

    /* Audits must still be able to stop this thread, and a sandbox to answer it. */
    mask_before = sys_signal_mask(SIG_BLOCK, DEFERRABLE_SIGNALS);
    stepped_back_already = true;
    while (atomic_exchange(&changing, process_id()) == process_id())
        sys_nap(NS_PER_US);

    struct kernel_action action = {0};
    if (sys_signal_action(SIGSEGV, NULL, &action) == 0 &&
        handlers_unwrap(action.handler) == on_fault) {
        action.handler = load_relaxed(&program_handler);
        action.flags &= program_wants_info ? ~0UL : ~(unsigned long)SA_SIGINFO;
        sys_signal_action(SIGSEGV, &action, NULL);
    }
    return true;
}

void fault_report_step_in(bool stepped_back)
{
    if (!stepped_back)
        return;
    if (!process_is_borrowed()) /* a vfork child has actions of its own, but our variables */
        put_ours_in_front();
    store_release(&changing, 0);
    stepped_back_already = false;
    sys_signal_mask(SIG_SETMASK, mask_before);
}
