#include "world/handlers.h"

#include "base/sys.h"
#include "world/gate.h"

typedef void handler_function(int, siginfo_t *, void *);

/* Handlers beyond this many are installed bare, and the gate is then distrusted. */
#define STUBS 256

static handler_function *_Atomic bound[STUBS];
static _Atomic uint64_t ever_wrapped;
static bool (*_Atomic claim_setxid)(const siginfo_t *, ucontext_t *);
static handler_function *_Atomic glibc_setxid;

void handlers_run(int number, siginfo_t *info, void *context, unsigned stub, uintptr_t stack);
INTERNAL char handler_stubs[];
ARCH_NUMBERED_STUBS(handler_stubs, STUBS, handlers_run);

static bool is_function(const void *handler)
{
    return (uintptr_t)handler > (uintptr_t)SIG_HOLD && handler != SIG_ERR;
}

static bool is_stub(const void *handler)
{
    return (uintptr_t)handler - (uintptr_t)handler_stubs < (size_t)STUBS * ARCH_STUB_BYTES;
}

static void do_nothing(int number, siginfo_t *info, void *context)
{
    (void)number, (void)info, (void)context;
}

void *handlers_wrap(int number, void *handler)
{
    if (number > 0 && number < NSIG)
        atomic_fetch_or(&ever_wrapped, SIGNAL_BIT(number));
    if (!is_function(handler) || is_stub(handler))
        return handler;
    for (size_t stub = 0; stub < STUBS; stub++) {
        handler_function *found = load_acquire(&bound[stub]);
        if ((!found && atomic_compare_exchange_strong(&bound[stub], &found, handler)) ||
            found == handler)
            return handler_stubs + stub * ARCH_STUB_BYTES;
    }
    gate_distrust();
    return handler;
}

void *handlers_unwrap(void *installed)
{
    if (is_function(installed) && !is_stub(installed) && !next_is_glibc(installed))
        gate_distrust();
    if (!is_stub(installed))
        return installed;
    return load_acquire(&bound[((char *)installed - handler_stubs) / ARCH_STUB_BYTES]);
}

/* The wait goes on behind the gate afterwards, unless the handler has changed the registers or
 * overwritten our copy of them. */
static NOINLINE void run_outside_gate(handler_function *handler, int number, siginfo_t *info,
                                      void *context, bool from_kernel)
{
    struct thread *thread = this_thread;
    gate_pass(thread, THREAD_WAITING);
    uint32_t waits = thread->waits;
    uint64_t registers = from_kernel ? arch_context_digest(context) : 0;
    handler(number, info, context);
    if (from_kernel && thread == this_thread && waits == thread->waits &&
        registers == arch_context_digest(context) &&
        !(load_relaxed(&thread->state) & THREAD_WAITING))
        gate_wait_begins(thread);
}

static void run(handler_function *handler, int number, siginfo_t *info, void *context,
                bool from_kernel)
{
    /* The call that this signal has ended must stay ended, if ours follows at once. */
    if (from_kernel)
        arch_context_seal(context);
    struct thread *thread = this_thread;
    if (thread)
        store_relaxed(&thread->watch.in_call, false);
    if (thread && (load_relaxed(&thread->state) & THREAD_WAITING))
        run_outside_gate(handler, number, info, context, from_kernel);
    else
        handler(number, info, context);
}

/* A handler that puts itself in front with inline system calls, again and again, comes to pass the
 * signal on to its own stub. It means the one that was there at first. */
static NOINLINE void run_for_setxid(handler_function *handler, siginfo_t *info, void *context,
                                    bool from_kernel)
{
    static THREAD_LOCAL struct passing {
        handler_function *to;
        void *context;
    } passing;
    bool (*claim)(const siginfo_t *, ucontext_t *) = load_acquire(&claim_setxid);
    if (claim && claim(info, context))
        return;
    struct passing outer = passing;
    if (!from_kernel && outer.to == handler && outer.context == context)
        handler = glibc_setxid ? glibc_setxid : do_nothing;
    passing = (struct passing){handler, context};
    run(handler, SIGNAL_SETXID, info, context, from_kernel);
    passing = outer;
}

/* `stack` is the stack pointer as the stub found it. */
__attribute__((used)) void handlers_run(int number, siginfo_t *info, void *context, unsigned stub,
                                        uintptr_t stack)
{
    bool from_kernel = (uintptr_t)context == stack + ARCH_CONTEXT_OFFSET;
    if (number == SIGNAL_SETXID)
        run_for_setxid(load_acquire(&bound[stub]), info, context, from_kernel);
    else
        run(load_acquire(&bound[stub]), number, info, context, from_kernel);
}

void handlers_verify(void)
{
    for (int number = 1; number < NSIG && gate_is_trusted(); number++) {
        struct kernel_action action = {0};
        sys_signal_action(number, NULL, &action);
        bool glibcs =
            (number == SIGNAL_CANCEL || number == SIGNAL_SETXID) && next_is_glibc(action.handler);
        bool bare = is_function(action.handler) && !is_stub(action.handler) && !glibcs;
        bool spent =
            (action.flags & SA_RESETHAND) && !(atomic_load(&ever_wrapped) & SIGNAL_BIT(number));
        if (bare || spent)
            gate_distrust();
    }
}

void handlers_note_glibcs(void)
{
    struct kernel_action action = {0};
    if (!glibc_setxid && sys_signal_action(SIGNAL_SETXID, NULL, &action) == 0 &&
        next_is_glibc(action.handler))
        glibc_setxid = action.handler;
}

/* glibc installs its handler when the first thread starts, and some programs reset all of them. */
bool handlers_share_setxid(bool (*claim)(const siginfo_t *, ucontext_t *))
{
    const unsigned long flags = SA_SIGINFO | SA_RESTART | SA_ONSTACK;
    struct kernel_action action = {0};
    store_release(&claim_setxid, claim);
    if (sys_signal_action(SIGNAL_SETXID, NULL, &action) < 0)
        return false;
    if (is_stub(action.handler) && (action.flags & flags) == flags &&
        (action.mask | SIGNAL_BIT(SIGKILL) | SIGNAL_BIT(SIGSTOP)) == ALL_BUT_SIGSYS)
        return true;
    if (next_is_glibc(action.handler))
        glibc_setxid = action.handler;
    else if (is_function(action.handler) && !is_stub(action.handler))
        gate_distrust();
    action.handler =
        handlers_wrap(SIGNAL_SETXID, is_function(action.handler) ? action.handler : do_nothing);
    action.flags = flags;
    action.mask = ALL_BUT_SIGSYS;
    arch_complete_action(&action);
    return is_stub(action.handler) && sys_signal_action(SIGNAL_SETXID, &action, NULL) == 0;
}
