/* The other threads are stopped from the copy to the fork, so that the child's spans and the rest
 * of its memory show one instant. The parent's mappings never change, so nothing that it or the
 * kernel writes can be lost. The child is born without them, because glibc resets the locks of its
 * streams before any handler runs. Its first touch faults, and the copy takes their place. */
#include "runtime/heap_copy.h"

#include "base/options.h"
#include "base/report.h"
#include "base/sys.h"
#include "heap/span.h"
#include "os/aliases.h"
#include "os/pages.h"
#include "os/process.h"
#include "os/protections.h"
#include "world/gate.h"
#include "world/stop.h"

#include <string.h>

#define PATIENCE_NS (250 * NS_PER_MS)
#define FIRST_WATCH_NS (50 * NS_PER_MS)

/* Once it has rung, a signal is on its way to the thread that forks. */
enum watch_state { WATCH_OFF, WATCH_SET, WATCH_RUNG };

/* Of the one fork that may be under way. */
static struct {
    _Atomic bool busy;
    long spare; /* the copy, or -errno */
    size_t spare_bytes;
    bool adopted, stopping, took_registry;
    struct stop stop;
    pid_t thread;
    _Atomic enum watch_state watch;
    _Atomic uint64_t rings_at_ns;
    uint64_t watch_ns; /* 0 once the fork has come */
    uint64_t mask;
    struct kernel_action program_action;
    _Atomic bool sent_meanwhile;
} the;

static THREAD_LOCAL bool forking;

static bool is_worth_copying(const struct span *span)
{
    bool free_slots_are_zero = option(on_free) == ON_FREE_ZERO && !protects(bounds);
    return !free_slots_are_zero || span_count(span, SLOT_LIVE);
}

/* Of a span that begins in an earlier tile, only what lies from `start` on counts. */
static size_t bytes_to_copy(uintptr_t start, uintptr_t end)
{
    size_t bytes = 0;
    for_each_span (span, start, end)
        if (is_worth_copying(span))
            bytes += min_size(span->start + span->bytes, end) - max_size(span->start, start);
    return bytes;
}

static void copy_range(uintptr_t start, uintptr_t end, bool has_pages)
{
    uintptr_t target = (uintptr_t)the.spare + (start - aliases.start);
    if (!has_pages && start < end)
        pages_populate(target, end - start);
    memcpy((void *)target, (const void *)in_current_alias(start), end - start);
}

static void copy_tile(uintptr_t start, uintptr_t end)
{
    bool huge = bytes_to_copy(start, end) >= TILE_BYTES / 2 &&
                aliases_make_spare_huge((uintptr_t)the.spare + (start - aliases.start));
    uintptr_t run = start, run_end = start;
    for_each_span (span, start, end) {
        if (!is_worth_copying(span))
            continue;
        if (span->start > run_end) {
            copy_range(run, run_end, huge);
            run = span->start;
        }
        run_end = min_size(span->start + span->bytes, end);
    }
    copy_range(run, run_end, huge);
}

static void make_copy(void)
{
    the.spare = aliases_map_spare(the.spare_bytes = load_acquire(&aliases.mapped));
    for (size_t at = 0; the.spare >= 0 && at < the.spare_bytes; at += TILE_BYTES)
        copy_tile(aliases.start + at, aliases.start + at + TILE_BYTES);
}

static void drop_copy(void)
{
    if (the.spare >= 0)
        pages_unmap((uintptr_t)the.spare, the.spare_bytes);
}

static void adopt_copy(void)
{
    long error = the.adopted     ? 0
                 : the.spare < 0 ? the.spare
                                 : aliases_replace((uintptr_t)the.spare, the.spare_bytes);
    the.adopted = true;
    if (error) {
        enum { CANNOT_RUN = 127 };
        report("cannot give the forked child a heap of its own: %s", report_error_name(error));
        sys(exit_group, CANNOT_RUN);
    }
}

/* If the stop fails, the child may find what a running thread wrote a moment later than the rest.
 */
static void stop_and_copy(void)
{
    if (the.stopping)
        the.stop = stop_begin(PATIENCE_NS, CURIOUS_OF_ALL);
    make_copy();
}

static void on_signal(int number, siginfo_t *info, void *context);

static void borrow_signal(void)
{
    struct kernel_action ours = {
        .handler = on_signal, .flags = SA_SIGINFO | SA_RESTART, .mask = DEFERRABLE_SIGNALS};
    arch_complete_action(&ours);
    sys_signal_action(SIGSEGV, &ours, &the.program_action);
}

static void give_signal_back(void)
{
    sys_signal_mask(SIG_BLOCK, SIGNAL_BIT(SIGSEGV));
    sys_signal_action(SIGSEGV, &the.program_action, NULL);
}

static void wind_up(void)
{
    atomic_store(&the.rings_at_ns, now_ns() + the.watch_ns);
    atomic_store(&the.watch, WATCH_SET);
}

/* The stopped threads keep the time, since a filter may forbid timers. A handler that came between
 * the two steps would wait for the fork, and the fork for the signal. */
static void ring_if_late(void)
{
    if (atomic_load(&the.watch) != WATCH_SET || now_ns() < atomic_load(&the.rings_at_ns))
        return;
    uint64_t mask = sys_signal_mask(SIG_BLOCK, ALL_BUT_SIGSYS);
    if (atomic_compare_exchange_strong(&the.watch, &(enum watch_state){WATCH_SET}, WATCH_RUNG) &&
        sys(tgkill, process_id(), the.thread, SIGSEGV) < 0)
        atomic_store(&the.watch, WATCH_OFF);
    sys_signal_mask(SIG_SETMASK, mask);
}

/* After the handlers, fork takes locks of glibc's that we cannot reach, and a stopped thread may
 * hold one. So a fork that is slow to come lets the others run, and starts over. That is harmless
 * if the child exists already: the new copy is not the one that it has. */
static void start_over(void)
{
    drop_copy();
    give_signal_back();
    stop_end(&the.stop);
    sys_nap(the.watch_ns / 64);
    stop_and_copy();
    borrow_signal();
    the.watch_ns += the.watch_ns / 2;
    wind_up();
}

static void start_watch(void)
{
    atomic_store(&gate_on_long_wait, ring_if_late);
    the.thread = sys_gettid();
    the.watch_ns = FIRST_WATCH_NS;
    wind_up();
}

/* Our signal must not be left to reach the program's handler. */
static void end_watch(void)
{
    the.watch_ns = 0;
    for (enum watch_state seen = WATCH_SET;
         !atomic_compare_exchange_strong(&the.watch, &seen, WATCH_OFF) && seen == WATCH_RUNG;
         seen = WATCH_SET)
        sys_nap(NS_PER_MS);
}

static void on_signal(int number, siginfo_t *info, void *context)
{
    (void)number, (void)context;
    uintptr_t address = (uintptr_t)info->si_addr;
    if (info->si_code <= 0 && atomic_load(&the.watch) == WATCH_RUNG && sys_gettid() == the.thread) {
        atomic_store(&the.watch, WATCH_OFF);
        if (the.watch_ns)
            start_over();
    } else if (info->si_code <= 0) {
        atomic_store(&the.sent_meanwhile, true);
    } else if (!forking) {
        sys_nap(NS_PER_MS); /* it faults again, and then finds the program's handler */
    } else if (is_aliased(address) && !the.adopted) {
        adopt_copy();
    } else {
        sys_signal_action(SIGSEGV, &(struct kernel_action){0}, NULL);
    }
}

void heap_copy_before_fork(bool may_stop)
{
    if (!protects(tags))
        return;
    if (is_aliased((uintptr_t)__builtin_frame_address(0)))
        report_once("with tags, the child of a fork cannot run on a stack that malloc gave, unless "
                    "it is over 32 KiB");
    uint64_t mask = sys_signal_mask(SIG_BLOCK, DEFERRABLE_SIGNALS);
    while (atomic_exchange(&the.busy, true))
        sys_nap(NS_PER_MS);
    forking = true;
    the.mask = mask;
    the.adopted = false;
    the.stopping = may_stop;
    if ((the.took_registry = may_stop && !lock_held(LOCK_REGISTRY)))
        lock_acquire(&registry_lock);
    stop_and_copy();

    borrow_signal();
    sys_signal_mask(SIG_UNBLOCK, SIGNAL_BIT(SIGSEGV));
    aliases_set_inherited(false);
    if (may_stop)
        start_watch();
}

static void finish(void)
{
    uint64_t mask = the.mask;
    if (the.took_registry)
        lock_release(&registry_lock);
    forking = false;
    atomic_store(&the.busy, false);
    sys_signal_mask(SIG_SETMASK, mask);
}

void heap_copy_after_fork_in_parent(void)
{
    if (!forking)
        return;
    end_watch();
    give_signal_back();
    aliases_set_inherited(true);
    if (the.stopping)
        stop_end(&the.stop);
    drop_copy();
    if (atomic_exchange(&the.sent_meanwhile, false))
        sys(kill, sys_getpid(), SIGSEGV);
    finish();
}

void *heap_copy_first_stack(void)
{
    static OWN_LINE char stack[32 * KIB];
    return stack + sizeof stack;
}

void heap_copy_after_fork_in_child(void)
{
    if (!forking)
        return;
    atomic_store(&the.watch, WATCH_OFF);
    adopt_copy();
    give_signal_back();
    if (the.stopping)
        stop_forget(&the.stop);
    atomic_store(&the.sent_meanwhile, false);
    finish();
}
