#include "runtime/frame_records.h"

#include "diagnose/unwind.h"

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

const struct frame_record *frame_record_around(uintptr_t address)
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

const struct frame_record *frame_record_next(uintptr_t start, uintptr_t end)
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
