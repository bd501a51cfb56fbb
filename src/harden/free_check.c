#include "harden/free_check.h"

#include "base/options.h"
#include "base/report.h"
#include "heap/large.h"

/* `end` if there is none: the program may still be writing. */
static uintptr_t first_written(uintptr_t start, uintptr_t end)
{
    while (start < end && !*(const volatile char *)start)
        start++;
    return start;
}

static COLD _Noreturn void report_write(struct placed block)
{
    uintptr_t at = first_written(block.around.start, block.around.start + block.around.size);
    report_fatal("write after free of %p (%zu bytes) at offset %td", (void *)block.start,
                 block.size, (ptrdiff_t)(at - block.start));
}

void free_check_report_slot(uintptr_t slot_start)
{
    report_write(placed_around(slot_start));
}

void free_check_reused_pages(uintptr_t start, size_t size)
{
    if (!granules_are_zero(start, size))
        report_fatal("write after free at %p, in a block that an audit had released",
                     (void *)first_written(start, start + size));
}

void free_check_span(const struct span *span)
{
    for (unsigned group = 0; group < span->groups; group++)
        slots_prefetch(span_slot_start(span, (size_t)group * GROUP_SLOTS), span->slot_bytes,
                       span_slots_in(span, group, SLOT_QUARANTINED));
    for (unsigned group = 0; group < span->groups; group++) {
        uint64_t slots = span_slots_in(span, group, SLOT_QUARANTINED);
        atomic_thread_fence(memory_order_acquire); /* pairs with the store that follows the wipe */
        for (struct run run; take_run(&slots, &run);) {
            uintptr_t start = span_slot_start(span, (size_t)group * GROUP_SLOTS + run.first);
            size_t size = run.count * span->slot_bytes;
            if (unlikely(!granules_are_zero(start, size)))
                report_write(placed_around(first_written(start, start + size - 1)));
        }
    }
}

/* Reading a block that was hardly used maps all of its pages, so the largest are left out. */
static bool is_damaged(const struct extent *block)
{
    bool readable = block->disposal == DISPOSAL_RESIDENT ||
                    (block->disposal == DISPOSAL_DISCARDED && block->size <= option(unmap_min));
    return readable && !granules_are_zero(block->start, block->size);
}

void free_check_large(const struct extent *block)
{
    if (is_damaged(block))
        report_write(placed_in_extent(block));
}

void free_check_quarantine(void)
{
    for_each_span (span, 0, UINTPTR_MAX)
        free_check_span(span);
    lock_acquire(&large_zone.lock);
    const struct extent *block = large_quarantined;
    while (block && !is_damaged(block))
        block = block->next;
    lock_release(&large_zone.lock);
    if (block)
        report_write(placed_in_extent(block));
}
