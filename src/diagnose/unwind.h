/* Walks the caller's stack, with or without frame pointers. It takes no lock and never faults,
 * however damaged the stack is: the kernel is asked about each page before it is read. */
#ifndef MARKUS_DIAGNOSE_UNWIND_H
#define MARKUS_DIAGNOSE_UNWIND_H

#include "diagnose/machine.h"

/* Lower addresses are null pointers with an offset. */
#define NULL_PAGES_BYTES (64 * KIB)

/* Copies memory that may not be there. */
bool unwind_peek(uintptr_t address, void *copy, size_t size);

/* Forgets which pages were readable. Without this, repeated walks make no system call. */
void unwind_distrust_stack(void);

/* Whether any stack has been walked. */
bool unwind_was_used(void);

/* For when a module has gone, since another may take its place. */
void unwind_forget_rules(void);

/* Whether a word of the stack is there. */
bool unwind_can_read(uintptr_t address);

/* Whether two addresses of code lie in one function. */
bool unwind_is_one_function(uintptr_t one, uintptr_t other);

/* Moves to the caller's frame, or returns false. */
bool unwind_step(struct frame *frame);

/* Moves outwards to the frame that `caller` returns to, if that is not NULL, and on to the first
 * outside the library. */
void unwind_seek(struct frame *frame, const void *caller);

/* Mixes a list of frames into `hash`. */
uint64_t unwind_hash(uint64_t hash, const uint64_t *frames, size_t depth);

/* Lists that frame and its callers. Returns how many. */
uint32_t unwind_list(struct frame frame, uint64_t *frames, uint32_t most);

#endif
