/* The stacks of allocations and frees. Each is stored once, and known by a number. */
#ifndef MARKUS_DIAGNOSE_SITES_H
#define MARKUS_DIAGNOSE_SITES_H

#include "base/base.h"
#include "format/finding.h"

struct site {
    char thread_name[THREAD_NAME_BYTES]; /* may be empty, and makes no other site of it */
    uint32_t thread, depth;
    uint64_t era; /* see closed.h */
    uint64_t frames[DANGLING_FRAMES_MAX];
};

/* The stack from the frame that `caller` returns to. Locks: none needed. */
void site_capture(struct site *site, const void *caller);

/* The stack pointer of the program's own innermost frame, looking outwards from `caller` past those
 * of glibc and the loader. */
uintptr_t site_program_stack(const void *caller);

/* 0, which stands for an unknown site, unless the caller holds LOCK_AUDIT and memory lasts. */
uint32_t site_number(const struct site *site);

/* Only the frames within its depth may be read. Locks: none needed. */
const struct site *site_numbered(uint32_t number);

void site_to_trace(const struct site *site, struct trace *trace);

#endif
