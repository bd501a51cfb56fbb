#include "diagnose/fault_report.h"

#include "audit/audit.h"
#include "base/options.h"
#include "base/sys.h"
#include "diagnose/crash.h"
#include "diagnose/detection.h"
#include "diagnose/unwind.h"
#include "harden/checks.h"
#include "os/mte.h"
#include "os/process.h"
#include "world/handlers.h"

/* Newer than some supported headers. */
enum { EXPOSE_TAG_BITS = 0x800 };

/* Those of the classic signals that end a process by default. SIGSYS is left to sandboxes. */
#define DEADLY_SIGNALS                                                                       \
    (SIGNAL_BIT(SIGHUP) | SIGNAL_BIT(SIGINT) | SIGNAL_BIT(SIGQUIT) | SIGNAL_BIT(SIGILL) |    \
     SIGNAL_BIT(SIGTRAP) | SIGNAL_BIT(SIGABRT) | SIGNAL_BIT(SIGBUS) | SIGNAL_BIT(SIGFPE) |   \
     SIGNAL_BIT(SIGUSR1) | SIGNAL_BIT(SIGSEGV) | SIGNAL_BIT(SIGUSR2) | SIGNAL_BIT(SIGPIPE) | \
     SIGNAL_BIT(SIGALRM) | SIGNAL_BIT(SIGTERM) | SIGNAL_BIT(SIGXCPU) | SIGNAL_BIT(SIGXFSZ))
enum { CLASSIC_SIGNALS = 32 };

void (*fault_explainer)(const siginfo_t *info, const void *context);

/* Set at start-up: the signals whose default we stand in for, and whether for SIGSEGV we stand in
 * front of a handler too. */
static uint64_t watched;
static bool in_front, explaining;

static struct kernel_action program_actions[CLASSIC_SIGNALS];
static void (*_Atomic program_handler)(int, siginfo_t *, void *); /* of SIGSEGV */

/* A lock that a forked child may break: it holds the id of the process that took it. Its holder
 * has signals blocked. It guards the two above, and the actions in the kernel. */
static _Atomic pid_t changing;
static THREAD_LOCAL uint64_t mask_before;
static THREAD_LOCAL int stepped_back_from;

static void on_signal(int number, siginfo_t *info, void *context)
{
    bool faulted = number == SIGSEGV && info->si_code > 0;
    __auto_type handler = number == SIGSEGV ? load_acquire(&program_handler) : NULL;
    if (faulted && fault_explainer)
        fault_explainer(info, context);
    enum signal_fate fate =
        faulted && explaining ? crash_explain(info, context, handler) : SIGNAL_PASSES;
    if (fate == SIGNAL_PASSES && handler) { /* one that takes one argument ignores the others */
        handler(number, info, context);
        return;
    }
    if (fate == SIGNAL_OVER || crash_record(info, context) == SIGNAL_OVER)
        return;
    /* The signal comes again on return, and then leaves the core dump that it would have left. */
    sys_signal_action(number, &(struct kernel_action){0}, NULL);
    /* The other threads stay stopped after a fatal report, even if the page has come back. */
    char byte;
    if (!faulted || info->si_code == SI_KERNEL ||
        (detection_is_fatal_here() && unwind_peek((uintptr_t)info->si_addr, &byte, 1)))
        sys(tgkill, sys_getpid(), sys_gettid(), number);
}

static bool is_ours(const struct kernel_action *action)
{
    return handlers_unwrap(action->handler) == (void *)on_signal;
}

static void install_ours(int number)
{
    struct kernel_action action = {0};

    /* An ignored signal stays ignored across exec, which a handler would undo. */
    if (sys_signal_action(number, NULL, &action) < 0 || is_ours(&action) ||
        (uintptr_t)action.handler == (uintptr_t)SIG_IGN ||
        (action.handler && !(number == SIGSEGV && in_front)))
        return;
    program_actions[number] = action;
    if (number == SIGSEGV)
        store_release(&program_handler, action.handler);
    if (!action.handler)
        action = (struct kernel_action){.flags = SA_RESTART, .mask = DEFERRABLE_SIGNALS};
    action.handler = handlers_wrap(number, on_signal);
    action.flags |= SA_SIGINFO | (mte_is_on() ? EXPOSE_TAG_BITS : 0);
    arch_complete_action(&action);
    sys_signal_action(number, &action, NULL);
}

void fault_report_start(void)
{
    in_front =
        option(report_faults) == DEFENCE_ON || option(revoke) || checks.debug || fault_explainer;
    explaining = in_front || option(report_faults) == DEFENCE_AUTO;
    uint64_t wanted = option(dangling_file) || detection_keeps_records() ? DEADLY_SIGNALS
                      : explaining                                       ? SIGNAL_BIT(SIGSEGV)
                                                                         : 0;
    /* The first process of a namespace is spared the signals that it does not handle. */
    if (sys_getpid() == 1)
        wanted &= SIGNAL_BIT(SIGSEGV);
    for (int number = 1; number < CLASSIC_SIGNALS; number++)
        if (wanted & SIGNAL_BIT(number))
            install_ours(number);
    watched = wanted;
    detection_own_handler = on_signal;
    if (checks.debug)
        sys_signal_mask(SIG_UNBLOCK, SIGNAL_BIT(SIGSEGV));
}

bool fault_report_step_back(int number)
{
    if (number < 1 || number >= CLASSIC_SIGNALS || !(watched & SIGNAL_BIT(number)) ||
        stepped_back_from)
        return false;
    audit_notice_fork(false);

    /* Audits must still be able to stop this thread, and a sandbox to answer it. */
    mask_before = sys_signal_mask(SIG_BLOCK, DEFERRABLE_SIGNALS);
    stepped_back_from = number;
    while (atomic_exchange(&changing, process_id()) == process_id())
        sys_nap(NS_PER_US);

    struct kernel_action action = {0};
    if (sys_signal_action(number, NULL, &action) == 0 && is_ours(&action))
        sys_signal_action(number, &program_actions[number], NULL);
    return true;
}

void fault_report_step_in(bool stepped_back)
{
    if (!stepped_back)
        return;
    if (!process_is_borrowed()) /* a vfork child has actions of its own, but our variables */
        install_ours(stepped_back_from);
    store_release(&changing, 0);
    stepped_back_from = 0;
    sys_signal_mask(SIG_SETMASK, mask_before);
}
