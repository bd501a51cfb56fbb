#include "world/gate.h"

#include "base/sys.h"
#include "os/process.h"
#include "os/scheduling.h"

#include <limits.h>
#include <linux/futex.h>
#include <unwind.h>

#define SPIN_NS (30 * NS_PER_US)
#define LEND_PRIORITY_AFTER_NS (1 * NS_PER_MS)
#define CHECK_PROCESS_NS (100 * NS_PER_MS)

/* Changes whenever a thread that is held should look again. */
static _Atomic uint32_t stirs, sleepers;

static _Atomic uint32_t announcements, wanted_announcements;

/* A priority-inheriting futex, which the thread that makes a stop owns throughout. */
static _Atomic uint32_t keeper;

static _Atomic bool distrusted;
static THREAD_LOCAL enum { STORAGE_OWN, STORAGE_LENT, STORAGE_SHARED } storage;

struct passage {
    void *function;
    bool gated; /* if not, the stub jumps to the function */
};

struct passage gate_enter(const struct gated_call *call, uintptr_t frame);
void gate_leave(void);
_Unwind_Reason_Code gate_unwind(int version, _Unwind_Action actions);

ARCH_CALL_BETWEEN(gate_call, gate_enter, gate_leave, gate_unwind);

void gate_share_storage(bool for_good)
{
    if (storage != STORAGE_SHARED)
        storage = for_good ? STORAGE_SHARED : STORAGE_LENT;
    if (for_good)
        this_thread = NULL;
}

bool gate_admit(struct thread *thread)
{
    if (!this_thread && storage == STORAGE_OWN)
        this_thread = thread;
    return thread->vectors && this_thread == thread && storage != STORAGE_SHARED;
}

static COLD bool storage_is_back(const struct thread *thread)
{
    if (storage == STORAGE_LENT && sys_gettid() == thread->id)
        storage = STORAGE_OWN;
    return storage == STORAGE_OWN;
}

/* Has the kernel run the keeper at the caller's priority, until the stop ends. */
static void lend_priority(void)
{
    struct timespec until = timespec_from_ns(clock_ns(CLOCK_REALTIME) + CHECK_PROCESS_NS);
    if (sys(futex, &keeper, FUTEX_LOCK_PI_PRIVATE, 0, &until) == 0)
        sys(futex, &keeper, FUTEX_UNLOCK_PI_PRIVATE);
}

void (*_Atomic gate_on_long_wait)(void);

void gate_await(struct thread *thread, void (*meanwhile)(void))
{
    for (uint64_t patience_ns = LEND_PRIORITY_AFTER_NS;;) {
        uint32_t seen = atomic_load(&stirs);
        if (!(atomic_load(&thread->state) & THREAD_HELD))
            return;
        if (meanwhile)
            meanwhile();
        atomic_fetch_add(&sleepers, 1);
        futex_wait(&stirs, seen, patience_ns);
        atomic_fetch_sub(&sleepers, 1);
        if (atomic_load(&stirs) != seen)
            continue;
        patience_ns = CHECK_PROCESS_NS;
        if (sys_getpid() != process_id() && storage == STORAGE_OWN) { /* copied during a stop */
            atomic_fetch_and(&thread->state, ~(uint32_t)THREAD_HELD);
            return;
        }
        void (*on_long_wait)(void) = atomic_load(&gate_on_long_wait);
        if (on_long_wait)
            on_long_wait();
        if (!(load_relaxed(&thread->state) & THREAD_REQUESTED) && scheduling_is_real_time())
            lend_priority();
    }
}

void gate_pass(struct thread *thread, uint32_t flag)
{
    for (uint32_t state = load_relaxed(&thread->state); state & flag;) {
        if (unlikely(state & THREAD_HELD)) {
            gate_await(thread, NULL);
            state = load_relaxed(&thread->state);
        } else if (atomic_compare_exchange_weak(&thread->state, &state, state & ~flag)) {
            return;
        }
    }
}

void gate_announce(void)
{
    if (atomic_fetch_add(&announcements, 1) + 1 == atomic_load(&wanted_announcements))
        futex_wake(&announcements, 1);
}

/* The stop may have taken the thread for running. Once it is over, its signal has been sent, and
 * the return from any system call delivers it. */
static COLD void let_signal_pass(struct thread *thread)
{
    gate_announce();
    gate_await(thread, NULL);
    sys_getpid();
}

void gate_wait_begins(struct thread *thread)
{
    uint32_t before = atomic_fetch_add(&thread->state, THREAD_WAITING);
    if (unlikely(before & (THREAD_HELD | THREAD_REQUESTED)))
        let_signal_pass(thread);
}

void (*gate_inspector)(const char *function, const uintptr_t *arguments);

__attribute__((used)) struct passage gate_enter(const struct gated_call *call, uintptr_t frame)
{
    if (unlikely(gate_inspector))
        gate_inspector(call->definition->name, (const uintptr_t *)(frame + ARCH_ARGUMENTS_AT));
    struct thread *thread = this_thread;
    void *vectors = thread ? load_acquire(&thread->vectors) : NULL;
    if (!vectors || (unlikely(storage != STORAGE_OWN) && !storage_is_back(thread)))
        return (struct passage){next_address(call->definition), false};
    if (unlikely(load_relaxed(&thread->state) & THREAD_WAITING)) {
        gate_distrust();
        gate_pass(thread, THREAD_WAITING);
    }
    for (;;) {
        uint32_t waits = ++thread->waits;
        arch_save_vectors(vectors);

        /* Another library's wrapper may do anything, with registers of its own. */
        void *function = next_address(call->definition);
        if (!next_is_glibc(function) && call->kind != GATED_FINISHING)
            return (struct passage){function, false};
        thread->waits_in = call;
        thread->frame = frame;
        gate_wait_begins(thread);
        if (likely(thread->waits == waits && (load_relaxed(&thread->state) & THREAD_WAITING)))
            return (struct passage){function, true};
        gate_pass(thread, THREAD_WAITING); /* a signal handler has made a call of its own */
    }
}

__attribute__((used)) void gate_leave(void)
{
    if (likely(this_thread))
        gate_pass(this_thread, THREAD_WAITING);
}

/* The personality routine of gate_call's frame. */
__attribute__((used)) _Unwind_Reason_Code gate_unwind(int version, _Unwind_Action actions)
{
    (void)version;
    if (actions & _UA_CLEANUP_PHASE)
        gate_leave();
    return _URC_CONTINUE_UNWIND;
}

bool gate_is_trusted(void)
{
    return !atomic_load(&distrusted);
}

void gate_distrust(void)
{
    atomic_store(&distrusted, true);
}

void gate_shut(void)
{
    /* A real-time thread may still have it from the last stop, and then none lends its priority. */
    atomic_compare_exchange_strong(&keeper, &(uint32_t){0}, (uint32_t)sys_gettid());
}

void gate_stir(void)
{
    atomic_fetch_add(&stirs, 1);
    if (atomic_load(&sleepers))
        futex_wake(&stirs, INT_MAX);
}

void gate_open(void)
{
    for_each_thread (thread)
        if (load_relaxed(&thread->state) & THREAD_HELD)
            atomic_fetch_and(&thread->state, ~(uint32_t)THREAD_HELD);
    gate_stir();
    uint32_t caller = (uint32_t)sys_gettid(), owner = caller;
    if (!atomic_compare_exchange_strong(&keeper, &owner, 0) && (owner & FUTEX_TID_MASK) == caller)
        sys(futex, &keeper, FUTEX_UNLOCK_PI_PRIVATE);
}

void gate_forget(void)
{
    atomic_store(&keeper, 0);
}

uint32_t gate_announcements(void)
{
    return atomic_load(&announcements);
}

void gate_await_announcements(uint32_t wanted, uint64_t timeout_ns)
{
    for (uint64_t until = now_ns() + SPIN_NS; now_ns() < until; arch_relax())
        if ((int32_t)(gate_announcements() - wanted) >= 0)
            return;
    atomic_store(&wanted_announcements, wanted);
    uint32_t seen = gate_announcements();
    if ((int32_t)(seen - wanted) < 0)
        futex_wait(&announcements, seen, timeout_ns);
}
