#include "runtime/bounds.h"

#include "base/options.h"
#include "base/report.h"
#include "diagnose/fault_report.h"
#include "os/mte.h"
#include "os/protections.h"
#include "runtime/class_stacks.h"
#include "runtime/frames.h"
#include "runtime/globals.h"
#include "runtime/mte_fences.h"
#include "runtime/red_zones.h"
#include "runtime/stack_chunks.h"
#include "runtime/thread_stacks.h"

#ifdef __aarch64__
enum { COMPILER_COUNTS_ON_MTE = true };
#else
enum { COMPILER_COUNTS_ON_MTE = false };
#endif

static void explain_guard_page(uintptr_t address, const void *context)
{
    if (address - large_zone.start >= large_zone.capacity || lock_any_held())
        return;
    struct placed placed = placed_around(address);
    struct object block = {placed.start, placed.size, true}, none = {0};
    if (!placed.around.start || placed.around.state != SLOT_LIVE ||
        address - block.start < block.size)
        return;
    bool below = address < block.start;
    trespass_report("heap", below ? none : block, below ? block : none,
                    (struct access){address, 0, arch_context_was_writing(context)});
}

static void explain_fault(const siginfo_t *info, const void *context)
{
    uintptr_t tagged = (uintptr_t)info->si_addr, address = mte_untagged(tagged);
    explain_guard_page(address, context);
    if (!mte_is_on() || info->si_code != SEGV_MTESERR)
        return;
    mte_fences_report(tagged, arch_context_was_writing(context));
    const struct chunk *chunk = chunk_around(address);
    if (chunk)
        chunk_report_mismatch(chunk, tagged, arch_context_was_writing(context));
}

void bounds_choose(void)
{
    bool compiled_for_mte = COMPILER_COUNTS_ON_MTE && protects(bounds) && !protects(tags);
    if (option(mte) || compiled_for_mte) {
        const char *obstacle = protects(tags) ? "the program was built with tags" : mte_start();
        if (!obstacle)
            fences = &mte_fences;
        else if (compiled_for_mte)
            protections_give_up(PROTECT(bounds), obstacle);
        else
            report("mte=1 ignored: %s", obstacle);
    }
    if (protects(bounds)) {
        class_stacks_start();
        thread_stacks_start();
    }
    if (protects(bounds) && !fences) {
        fences = &red_zone_fences;
        classes.gap_bytes = RED_ZONE_BYTES;
    }
    if (fences)
        fault_explainer = explain_fault;
}

static NOINLINE size_t room_outside_spans(struct access access)
{
    if (access.address - large_zone.start < large_zone.capacity)
        return red_zones_room_in_large(access);
    const struct chunk *chunk = chunk_around(access.address);
    size_t room = chunk ? chunk_room(chunk, access) : globals_room(access);
    if (room == UNGUARDED)
        frames_check_other_stacks(access);
    return room;
}

size_t bounds_check(uintptr_t tagged, size_t size, bool write)
{
    /* First, since a fiber's stack may lie within a block or a global. */
    size_t room;
    if (frames_may_hold(tagged) && frames_room((struct access){tagged, size, write}, &room))
        return room;
    if (mte_is_on())
        return UNGUARDED;
    struct access access = {untagged(tagged), size, write};
    if (access.address - unit_table.zone_start < load_acquire(&span_zone.top))
        return red_zones_room_in_span(access);
    return room_outside_spans(access);
}
