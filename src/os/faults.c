#include "os/faults.h"

#include "base/report.h"
#include "base/sys.h"
#include "os/mte.h"
#include "os/process.h"
#include "os/sandbox.h"

#include <setjmp.h>

static const int fault_signals[] = {SIGSEGV, SIGBUS};
static struct kernel_action program_actions[COUNT(fault_signals)];
static _Atomic uint64_t sent_meanwhile;

struct attempt {
    jmp_buf escape;
    volatile uintptr_t fault_address;
};
static THREAD_LOCAL struct attempt *volatile current;

static _Atomic uint32_t borrowed;
static THREAD_LOCAL volatile unsigned taking_part;
THREAD_LOCAL bool faults_has_alternate_stack;

static void on_fault(int number, siginfo_t *info, void *context)
{
    (void)context;
    if (info->si_code <= 0) { /* from kill, and meant for the program */
        atomic_fetch_or(&sent_meanwhile, SIGNAL_BIT(number));
        return;
    }
    if (!taking_part) { /* it has woken during the stop, and will fault again afterwards */
        futex_wait(&borrowed, true, FOREVER);
        return;
    }
    if (!current)
        report_fatal("internal error: fault at %p during an audit", info->si_addr);
    current->fault_address = (uintptr_t)info->si_addr;
    _longjmp(current->escape, 1);
}

bool faults_borrow(void)
{
    /* A thread that wakes and faults may be on a stack with no room, as goroutines are. */
    bool on_stack = !faults_has_alternate_stack || sandbox_allows(EXTRA_SIGNAL_STACK);
    struct kernel_action ours = {.handler = on_fault,
                                 .flags = SA_SIGINFO | SA_NODEFER | (on_stack ? SA_ONSTACK : 0)};
    arch_complete_action(&ours);
    for (size_t i = 0; i < COUNT(fault_signals); i++) {
        if (sys_signal_action(fault_signals[i], &ours, &program_actions[i]) == 0)
            continue;
        while (i--)
            sys_signal_action(fault_signals[i], &program_actions[i], NULL);
        return false;
    }
    taking_part++;
    atomic_store(&borrowed, true);
    return true;
}

void faults_return(void)
{
    uint64_t sent = atomic_exchange(&sent_meanwhile, 0);
    for (size_t i = 0; i < COUNT(fault_signals); i++) {
        sys_signal_action(fault_signals[i], &program_actions[i], NULL);
        if (sent & SIGNAL_BIT(fault_signals[i]))
            sys(kill, process_id(), fault_signals[i]);
    }
    taking_part--;
    atomic_store(&borrowed, false);
    futex_wake(&borrowed, INT32_MAX);
}

struct fault_rights faults_enter(void)
{
    uint64_t mask = sys_signal_mask(SIG_UNBLOCK, SIGNAL_BIT(SIGSEGV) | SIGNAL_BIT(SIGBUS));
    taking_part++;
    struct fault_rights rights = {mask, arch_open_keys(), {0}};
    if (sandbox_allows(EXTRA_SIGNAL_STACK))
        sys(sigaltstack, &(stack_t){.ss_flags = SS_DISABLE}, &rights.alternate);
    return rights;
}

void faults_leave(struct fault_rights rights)
{
    taking_part--;
    if (rights.alternate.ss_size)
        sys(sigaltstack, &rights.alternate, NULL);
    arch_restore_keys(rights.keys);
    sys_signal_mask(SIG_SETMASK, rights.signal_mask);
}

bool faults_try(void (*body)(void *), void *argument, uintptr_t *fault_address)
{
    struct attempt attempt, *const outer = current;
    if (_setjmp(attempt.escape)) {
        current = outer;
        arch_open_keys(); /* the kernel closed them for the handler */
        mte_override(true);
        *fault_address = attempt.fault_address;
        return false;
    }
    current = &attempt;
    body(argument);
    current = outer;
    return true;
}
