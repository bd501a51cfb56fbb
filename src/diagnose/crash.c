#include "diagnose/crash.h"

#include "base/options.h"
#include "base/sys.h"
#include "diagnose/dangling.h"
#include "diagnose/debug_heap.h"
#include "diagnose/detection.h"
#include "diagnose/hindsight.h"
#include "diagnose/pointers.h"
#include "diagnose/provenance.h"
#include "diagnose/unwind.h"
#include "harden/checks.h"
#include "os/sandbox.h"
#include "os/work.h"
#include "scan/kernel.h"

#include <string.h>

#define IN_BLOCK "of %p (%zu bytes) at offset %td"

/* String functions read whole vectors, and so may begin before a block. */
enum { MOST_VECTOR_BYTES = 64 };

static enum signal_fate use_in_debug_heap(struct bug bug)
{
    struct placed block = provenance_block_around(bug.address);
    ptrdiff_t offset = (ptrdiff_t)(bug.address - block.start);
    bool forgotten = debug_heap_has_forgotten(bug.address), goes_on;
    if (!forgotten && (!block.start || block.around.state == SLOT_LIVE))
        return SIGNAL_PASSES;
    bug.gravity = BUG_SURVIVABLE;
    if (forgotten) {
        goes_on = detection_report(bug, "use after free at %p, of a block that was freed long ago",
                                   (void *)bug.address);
    } else if (offset > -MOST_VECTOR_BYTES && offset < (ptrdiff_t)block.size + MOST_VECTOR_BYTES) {
        goes_on = detection_report(bug, "use after free " IN_BLOCK, (void *)block.start, block.size,
                                   offset);
    } else {
        goes_on = detection_report(bug, "stray access at %p, near the freed block %p (%zu bytes)",
                                   (void *)bug.address, (void *)block.start, block.size);
    }
    if (!goes_on || lock_any_held() || !work_hold(10 * NS_PER_S))
        return SIGNAL_KILLS;
    bool pardoned = debug_heap_pardon(bug.address);
    work_resume();
    return pardoned ? SIGNAL_OVER : SIGNAL_KILLS;
}

enum signal_fate crash_explain(const siginfo_t *info, const ucontext_t *context, bool handled)
{
    uintptr_t fault = (uintptr_t)info->si_addr & ADDRESS_MASK;
    struct bug bug = {handled ? BUG_HANDLED : BUG_FATAL, pointer_before_revocation(fault),
                      .context = context,
                      .access = arch_context_was_writing(context) ? "write"
                                : READS_ARE_KNOWN                 ? "read"
                                                                  : NULL};
    if (info->si_code == SI_KERNEL) /* which gives no address */
        return SIGNAL_PASSES;
    if (debug_heap_has(fault))
        return use_in_debug_heap(bug);
    if (fault < NULL_PAGES_BYTES && option(on_free) == ON_FREE_ZERO && !checks.debug) {
        bug.address = hindsight_freed_address(context);
        bug.access = NULL;
    }
    struct placed block = provenance_block_around(bug.address);
    ptrdiff_t offset = (ptrdiff_t)(bug.address - block.start);
    if (!block.around.start)
        return SIGNAL_PASSES;
    if (fault < NULL_PAGES_BYTES)
        detection_report(bug,
                         "likely use after free of %p (%zu bytes): a null pointer came from it",
                         (void *)block.start, block.size);
    else if (block.around.state == SLOT_QUARANTINED)
        detection_report(bug, "use after free " IN_BLOCK, (void *)block.start, block.size, offset);
    else if (block.around.large && (size_t)offset >= block.size)
        detection_report(bug, "%s " IN_BLOCK, offset < 0 ? "underflow" : "overflow",
                         (void *)block.start, block.size, offset);
    return SIGNAL_PASSES;
}

static bool is_fault(const siginfo_t *info)
{
    const uint64_t faults = SIGNAL_BIT(SIGSEGV) | SIGNAL_BIT(SIGBUS) | SIGNAL_BIT(SIGILL) |
                            SIGNAL_BIT(SIGFPE) | SIGNAL_BIT(SIGTRAP);
    return info->si_code > 0 && faults & SIGNAL_BIT(info->si_signo);
}

/* No audit can run in a handler that has interrupted malloc. So have the signal come again soon. */
static bool postpone(int number)
{
    enum { MOST_TIMES = 1000 };
    static _Atomic int times;
    int timer = 0;
    struct sigevent event = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = number};
    struct itimerspec soon = {.it_value = timespec_from_ns(NS_PER_MS)};
    return add_relaxed(&times, 1) < MOST_TIMES && sandbox_allows(EXTRA_REPORTS) &&
           !sys(timer_create, CLOCK_MONOTONIC, &event, &timer) &&
           !sys(timer_settime, timer, 0, &soon, NULL);
}

enum signal_fate crash_record(const siginfo_t *info, const ucontext_t *context)
{
    int number = info->si_signo;
    if (option(dangling_file) && lock_any_held() && !is_fault(info) && number != SIGABRT &&
        postpone(number))
        return SIGNAL_OVER;
    if (detection_keeps_records() && !detection_is_fatal_here() && number != SIGPIPE) {
        struct bug bug = {BUG_UNKNOWN, .context = context};
        if (is_fault(info))
            detection_report(bug, "ended by SIG%s, at address %#zx", sigabbrev_np(number),
                             (size_t)info->si_addr);
        else
            detection_report(bug, "ended by SIG%s", sigabbrev_np(number));
    }
    if (option(dangling_file))
        dangling_record(arch_context_sp(context) - BELOW_SP_BYTES);
    return SIGNAL_KILLS;
}
