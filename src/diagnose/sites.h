/* Call stacks, for the record of dangling pointers. Each is stored once, and known by a number. */
#ifndef MARKUS_DIAGNOSE_SITES_H
#define MARKUS_DIAGNOSE_SITES_H

#include "base/base.h"
#include "format/dangling_format.h"

/* Return addresses, innermost first, and then zeros. */
struct site {
    uintptr_t frames[DANGLING_FRAMES_MAX];
};

/* Loads GCC's unwinder. Without it, and before this call, a site has one frame. */
void sites_load_unwinder(void);

/* The stack from the frame that `caller` returns to. Locks: none held, as unwinding
 * may allocate. */
void site_capture(struct site *site, const void *caller);

/* The stack pointer of the program's own innermost frame, looking outwards from `caller` past those
 * of glibc and the loader. 0 if unknown. */
uintptr_t site_program_stack(const void *caller);

/* 0, which stands for an unknown site, unless the caller holds LOCK_AUDIT and memory lasts. */
uint32_t site_number(const struct site *site);

/* Locks: LOCK_AUDIT. */
const struct site *site_numbered(uint32_t number);

#endif
