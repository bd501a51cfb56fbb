/* How a frame tells the runtime of the locals that it guards on the machine's stack. C and C++
 * include it.
 *
 * The fixed locals lie in one area, between red zones, and the frame's record follows the last
 * zone. A frame that is left by longjmp or an exception wipes neither. */
#ifndef MARKUS_FORMAT_FRAME_FORMAT_H
#define MARKUS_FORMAT_FRAME_FORMAT_H

#include <stdint.h>

enum { FRAME_ALIGNMENT = 16, FRAME_SEAL = 0x6d6b6672 };

/* Constant. Each local's place is its distance below the record, and they come lowest first. */
struct frame_layout {
    uint64_t count;
    struct frame_local {
        uint64_t depth, size;
    } locals[];
};

/* Follows the upper red zone of each local whose size is known only at run time. */
struct frame_loan {
    struct frame_loan *older;
    uint64_t start, size;
};

struct frame_record {
    uint64_t seal; /* the record's address ^ layout ^ FRAME_SEAL */
    const struct frame_layout *layout;
    uint64_t frame_end; /* the caller's stack pointer */
    uint64_t code;      /* any address in the function */
    struct frame_loan *newest;
};

#endif
