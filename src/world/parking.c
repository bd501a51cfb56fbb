#include "world/parking.h"

#include "base/sys.h"
#include "os/mte.h"
#include "os/own_thread.h"
#include "os/process.h"
#include "os/sandbox.h"
#include "world/gate.h"
#include "world/handlers.h"
#include "world/interruption.h"

#define SPIN_NS (50 * NS_PER_US)

/* No signal could be queued at some time, so requests are also sent in a way that needs no room. */
static _Atomic bool ever_unqueued;

static struct {
    void (*work)(void);
    void *stacks[OWN_HELPER_STACKS];
    _Atomic uint32_t places, finished;
    uint32_t offered;
} offer;

static void work_aside(void *unused)
{
    (void)unused;
    mte_override(true); /* until the handler returns */
    offer.work();
}

static void take_up_offer(void)
{
    uint32_t place = atomic_load(&offer.places);
    while (place && !atomic_compare_exchange_weak(&offer.places, &place, place - 1))
        continue;
    if (!place)
        return;
    arch_call_on_stack(work_aside, NULL, offer.stacks[place - 1]);
    atomic_fetch_add(&offer.finished, 1);
    futex_wake(&offer.finished, 1);
}

void parking_offer(void (*work)(void), unsigned most)
{
    offer.work = work;
    offer.offered = 0;
    while (offer.offered < min_size(most, OWN_HELPER_STACKS) &&
           (offer.stacks[offer.offered] = own_stack_for_helper(offer.offered)))
        offer.offered++;
    atomic_store(&offer.finished, 0);
    atomic_store(&offer.places, offer.offered);
    gate_stir();
}

void parking_withdraw(void)
{
    uint32_t taken = offer.offered - atomic_exchange(&offer.places, 0);
    uint64_t spin_until = now_ns() + SPIN_NS;
    for (uint32_t finished; (finished = atomic_load(&offer.finished)) != taken; arch_relax())
        if (now_ns() > spin_until)
            futex_wait(&offer.finished, finished, FOREVER);
}

static bool claim(const siginfo_t *info, ucontext_t *context)
{
    if (own_thread_is_caller() && own_thread_follows())
        return true;
    struct thread *thread = thread_find(sys_gettid());
    bool stray = load_relaxed(&ever_unqueued) && info->si_code == SI_USER;
    if (!thread || !(stray || (atomic_load(&thread->state) & THREAD_REQUESTED)))
        return stray;

    /* A handler in front of ours may have let signals in, and none may run on a parked thread. */
    sys_signal_mask(SIG_BLOCK, ALL_BUT_SIGSYS);
    thread->context = context;
    atomic_fetch_or(&thread->state, THREAD_PARKED);
    if (!stray || atomic_load(&thread->unqueued)) /* or a queued one is yet to come */
        atomic_fetch_and(&thread->state, ~(uint32_t)THREAD_REQUESTED);
    gate_announce();

    /* A thread that was asleep has no processor to offer, and one in a gate may be anybody's. */
    bool busy =
        thread->watch.seen == SEEN_RUNNING && this_thread == thread &&
        (!context->uc_stack.ss_size || sandbox_expects(EXTRA_SIGNAL_STACK)); /* see os/faults.h */
    gate_await(thread, busy ? take_up_offer : NULL);
    store_relaxed(&thread->watch.restless, !interruption_mend(thread, context));
    return true;
}

bool parking_prepare(void)
{
    atomic_store(&offer.places, 0); /* a child may have been copied during a stop */
    return handlers_share_setxid(claim);
}

static bool is_pending(void)
{
    uint64_t pending = 0, mask = sys_signal_mask(SIG_BLOCK, SIGNAL_BIT(SIGNAL_SETXID));
    if (!sandbox_is_brokered())
        sys(rt_sigpending, &pending, sizeof pending);
    sys_signal_mask(SIG_SETMASK, mask);
    return pending & SIGNAL_BIT(SIGNAL_SETXID);
}

/* RLIMIT_SIGPENDING does not bind a signal to the process, which goes to the thread whose id it was
 * sent to if that can take it. Two would count as one, or wake a bystander, so they go in turn. */
static long send_unqueued(struct thread *thread)
{
    static const struct thread *last;
    atomic_store(&thread->unqueued, true);
    atomic_store(&ever_unqueued, true);
    if (last && last->id && !last->watch.left_alone && is_pending())
        return 0;
    last = thread;
    return sys(kill, thread->id, SIGNAL_SETXID);
}

long parking_request(struct thread *thread)
{
    if (atomic_load(&thread->state) & THREAD_REQUESTED)
        return atomic_load(&thread->unqueued) ? send_unqueued(thread) : 0;
    atomic_store(&thread->unqueued, false);
    atomic_fetch_or(&thread->state, THREAD_REQUESTED);
    long error = sys(tgkill, process_id(), thread->id, SIGNAL_SETXID);
    if (error == -EAGAIN)
        error = send_unqueued(thread);
    if (error)
        atomic_fetch_and(&thread->state, ~(uint32_t)THREAD_REQUESTED);
    return error;
}

void parking_repeat(struct thread *thread)
{
    if (atomic_load(&thread->unqueued) && (atomic_load(&thread->state) & THREAD_REQUESTED))
        send_unqueued(thread);
}
