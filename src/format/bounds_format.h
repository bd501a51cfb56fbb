/* What code compiled with --protect=bounds and the runtime must agree on. C and C++ include it. */
#ifndef MARKUS_FORMAT_BOUNDS_FORMAT_H
#define MARKUS_FORMAT_BOUNDS_FORMAT_H

#include <stdint.h>

enum { RED_ZONE_BYTES = 64, RED_ZONE_VALUE = 223 };

/* A frame of the running stack is looked for up to this far above the stack pointer. */
enum { FRAMES_REACH_BYTES = 1 << 30 };

/* On the class stacks, locals come in steps of 16 bytes up to 512, and then in two sizes for each
 * doubling. */
enum { STACK_CLASSES = 80, STACK_FINE_CLASSES = 32, STACK_FINE_STEP = 16 };

static inline uint64_t stack_class_capacity(unsigned index)
{
    if (index < STACK_FINE_CLASSES)
        return (uint64_t)(index + 1) * STACK_FINE_STEP;
    unsigned coarse = index - STACK_FINE_CLASSES;
    return (uint64_t)(3 + coarse % 2) * (STACK_FINE_CLASSES * STACK_FINE_STEP / 2) << coarse / 2;
}

/* STACK_CLASSES if none is large enough. */
static inline unsigned stack_class_for(uint64_t size)
{
    if (size <= (uint64_t)STACK_FINE_CLASSES * STACK_FINE_STEP)
        return size ? (unsigned)(size - 1) / STACK_FINE_STEP : 0;
    unsigned index = STACK_FINE_CLASSES;
    while (index < STACK_CLASSES && stack_class_capacity(index) < size)
        index++;
    return index;
}

/* A slot is aligned as well as its capacity is, up to this. */
enum { STACK_BEST_ALIGNMENT = 64 };

/* A stack's top is one word, so that a signal never sees half of a change: the address of the next
 * slot, and below it the number of slots that are left before the stack must grow. With MTE, the
 * low bits of that number are the slot's tag. */
enum { STACK_ROOM_BITS = 16, STACK_MOST_ROOM = (1 << STACK_ROOM_BITS) - 1, MTE_TAG_SHIFT = 56 };

/* What markus_rt_stack_tops points to. */
struct stack_tops {
    uint64_t tops[STACK_CLASSES];
    uint64_t gap_bytes; /* between slots: a red zone, or nothing with MTE */
    uint64_t tag_mask;  /* 0 without MTE */
};

/* On the machine's stack, for each local whose size is known only at run time. */
struct stack_loan {
    struct stack_loan *older;
    uint64_t *top, top_before;
};

/* On the machine's stack, around each call that may return with other frames gone or elsewhere. */
enum stack_crossing { CROSSING_SETJMP, CROSSING_GETCONTEXT, CROSSING_SWAPCONTEXT };
struct stack_bookmark {
    uint64_t tops[STACK_CLASSES];
    void *stacks;
    uint32_t generation, crossing, witness;
};

/* Globals of one file that lie together. Whatever lies between them is red zone. The groups
 * of a module are an array, in the section GLOBAL_GROUPS_SECTION. */
#define GLOBAL_GROUPS_SECTION "markus_globals"
struct global_extent {
    uint64_t offset, size;
};
struct global_group {
    char *start;
    uint64_t bytes, count;
    uint64_t unpainted; /* it takes no room in the file, so the runtime paints it */
    const struct global_extent *globals;
};

#endif
