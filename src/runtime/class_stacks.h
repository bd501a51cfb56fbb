/* With --class-stacks, compiled code keeps here the locals that it cannot prove safe: a stack for
 * each size, in each thread and each context. A frame moves the tops inline, and puts them back as
 * it ends. Locks: none held on entry. Everything here is safe in a signal handler. */
#ifndef MARKUS_RUNTIME_CLASS_STACKS_H
#define MARKUS_RUNTIME_CLASS_STACKS_H

#include "base/base.h"
#include "format/bounds_format.h"

/* NULL until a frame has asked to grow. No other value is there yet for an ifunc's resolver. */
extern THREAD_LOCAL struct stack_tops *markus_rt_stack_tops;

/* Optional, and best called before the program takes the keys that need no memory. */
void class_stacks_start(void);

/* Whether the caller has stacks of its own. */
bool class_stacks_in_use(void);

/* Leaves room for `slots` at the top of one stack. It may change markus_rt_stack_tops. */
void markus_rt_stack_grow(unsigned size_class, unsigned slots);

/* Takes a slot for a local of any size, and notes it in `loan`, which becomes the frame's newest.
 */
void *markus_rt_stack_borrow(struct stack_loan **newest, struct stack_loan *loan, size_t size,
                             size_t alignment);

/* Gives back the slots whose loans lie below a stack pointer. */
void markus_rt_stack_repay(struct stack_loan **newest, uintptr_t stack_pointer);

/* Before, and after each return of, the calls that enum stack_crossing names. */
void markus_rt_stack_save(struct stack_bookmark *bookmark, enum stack_crossing crossing);
void markus_rt_stack_restore(const struct stack_bookmark *bookmark);

#endif
