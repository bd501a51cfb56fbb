#include "runtime/frames.h"

#include "diagnose/unwind.h"
#include "format/frame_format.h"
#include "runtime/thread_stacks.h"

/* The stack keeps the records of abandoned frames too, so a record counts only if the chain of
 * calls leads to its function at its place. Finding one needs no lock, and is safe in a signal
 * handler. */
static bool is_sealed(const struct frame_record *record)
{
    return record->seal == ((uintptr_t)record ^ (uintptr_t)record->layout ^ FRAME_SEAL);
}

/* The record is above the frame's guarded locals, and so mostly near its end. Code that switches
 * stacks makes a frame with holes. */
static const struct frame_record *record_of(uintptr_t pc, uintptr_t lowest, uintptr_t end)
{
    uintptr_t at = align_down(end - sizeof(struct frame_record), FRAME_ALIGNMENT);
    for (; at >= lowest && unwind_can_read(at); at -= FRAME_ALIGNMENT) {
        const struct frame_record *record = (const struct frame_record *)at;
        if (is_sealed(record) && record->frame_end == end &&
            unwind_is_one_function(record->code, pc - 1))
            return record;
    }
    return NULL;
}

/* NULL unless the address is in a frame of one of the caller's callers, which has a record. */
static NOINLINE const struct frame_record *frame_record_around(uintptr_t address)
{
    struct frame frame = {0};
    frame_of_caller(&frame);
    for (struct frame outer = frame; unwind_step(&outer) && outer.sp >= frame.sp; frame = outer) {
        if (address < outer.sp)
            return record_of(frame.pc, address, outer.sp);
        if (outer.sp == frame.sp && outer.pc == frame.pc)
            break;
    }
    return NULL;
}

/* The first record that lies in [start, end), which is readable, or NULL. It may be stale. */
static const struct frame_record *frame_record_next(uintptr_t start, uintptr_t end)
{
    for (uintptr_t at = align_up(start, FRAME_ALIGNMENT); at + sizeof(struct frame_record) <= end;
         at += FRAME_ALIGNMENT) {
        const struct frame_record *record = (const struct frame_record *)at;
        uint64_t count; /* its library may have been closed */
        if (is_sealed(record) && unwind_peek((uintptr_t)record->layout, &count, sizeof count))
            return record;
    }
    return NULL;
}

/* The locals on either side of an address. It may be in the lower. */
struct neighbours {
    struct object below, above;
};

static void consider(struct neighbours *found, struct object local, uintptr_t address)
{
    if (local.start <= address && local.start > found->below.start)
        found->below = local;
    if (local.start > address && local.start - 1 < found->above.start - 1)
        found->above = local;
}

static struct neighbours fixed_neighbours(const struct frame_record *record, uintptr_t address)
{
    struct neighbours found = {0};
    for (size_t i = 0; i < record->layout->count && !found.above.start; i++) {
        const struct frame_local *local = &record->layout->locals[i];
        consider(&found, (struct object){(uintptr_t)record - local->depth, local->size, true},
                 address);
    }
    return found;
}

static size_t room_among(struct neighbours near, uintptr_t address)
{
    size_t offset = address - near.below.start;
    if (offset < near.below.size + RED_ZONE_BYTES)
        return excess(near.below.size, offset);
    return near.above.start - address <= RED_ZONE_BYTES ? 0 : UNGUARDED;
}

static size_t room_in_callers(struct access access)
{
    const struct frame_record *record = frame_record_around(access.address);
    if (!record)
        return UNGUARDED;
    struct neighbours near = fixed_neighbours(record, access.address);
    for (const struct frame_loan *loan = record->newest; loan; loan = loan->older)
        consider(&near, (struct object){loan->start, loan->size, true}, access.address);
    size_t room = room_among(near, access.address);
    if (unlikely(access.size > room))
        trespass_report("stack", near.below, near.above, access);
    return room;
}

/* Nobody can follow that stack's chain of calls, so a record may be stale. Its red zones then lie
 * within a newer local, and so the record that allows most is believed. */
static void check_without_chain(struct access access, uintptr_t stack_end)
{
    struct neighbours blamed = {0};
    for (const struct frame_record *record = frame_record_next(access.address, stack_end); record;
         record = frame_record_next((uintptr_t)(record + 1), stack_end)) {
        struct neighbours near = fixed_neighbours(record, access.address);
        size_t room = room_among(near, access.address);
        if (room != UNGUARDED && access.size <= room)
            return;
        blamed = room == UNGUARDED ? blamed : near;
    }
    if (blamed.below.start || blamed.above.start)
        trespass_report("stack", blamed.below, blamed.above, access);
}

/* Whichever byte of a red zone is found, the one half a zone above or below is in it too. */
static bool is_painted(const uint8_t *byte, uintptr_t stack_end)
{
    enum { HALF = RED_ZONE_BYTES / 2 };
    return *byte == RED_ZONE_VALUE &&
           (((uintptr_t)byte + HALF < stack_end && byte[HALF] == RED_ZONE_VALUE) ||
            (uintptr_t)byte % SMALLEST_PAGE_BYTES < HALF || byte[-HALF] == RED_ZONE_VALUE);
}

static bool touches_paint(struct access access, uintptr_t stack_end)
{
    const uint8_t *start = (const uint8_t *)access.address;
    size_t size = min_size(access.size, stack_end - access.address);
    for (size_t at = 0; at < size; at += RED_ZONE_BYTES)
        if (is_painted(start + at, stack_end))
            return true;
    return size && is_painted(start + size - 1, stack_end);
}

bool frames_room(struct access access, size_t *room)
{
    uintptr_t stack_end = thread_stack_own_end();
    if (!stack_end) /* a fiber's or a signal's, of which we know no end */
        return (*room = room_in_callers(access)) != UNGUARDED;
    if (access.address >= stack_end)
        return false;
    *room = access.size && !touches_paint(access, stack_end) ? UNGUARDED : room_in_callers(access);
    return true;
}

void frames_check_other_stacks(struct access access)
{
    uintptr_t stack_end = thread_stack_end(access.address);
    if (stack_end && stack_end != thread_stack_own_end() && touches_paint(access, stack_end))
        check_without_chain(access, stack_end);
}

/* Guards a local for which the frame has just made room, with its zones and its loan. */
EXPORT void markus_rt_frame_lend(struct frame_record *record, char *start, size_t size)
{
    char *end = start + align_up(size, FRAME_ALIGNMENT) + RED_ZONE_BYTES;
    red_zone_paint((uintptr_t)start - RED_ZONE_BYTES);
    red_zone_paint((uintptr_t)start + size);
    red_zone_paint((uintptr_t)end - RED_ZONE_BYTES);
    struct frame_loan *loan = (struct frame_loan *)end;
    *loan = (struct frame_loan){record->newest, (uintptr_t)start, size};
    atomic_signal_fence(memory_order_release);
    record->newest = loan;
}

/* Ends the loans that lie below a stack pointer. */
EXPORT void markus_rt_frame_repay(struct frame_record *record, uintptr_t stack_pointer)
{
    for (struct frame_loan *loan; (loan = record->newest) && (uintptr_t)loan < stack_pointer;) {
        record->newest = loan->older;
        memset((char *)loan->start - RED_ZONE_BYTES, 0, RED_ZONE_BYTES);
        memset((char *)loan->start + loan->size, 0, RED_ZONE_BYTES);
        memset((char *)loan - RED_ZONE_BYTES, 0, RED_ZONE_BYTES);
    }
}
