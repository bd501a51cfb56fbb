/* An access that has left its object, and the red zones that show it up. */
#ifndef MARKUS_RUNTIME_TRESPASS_H
#define MARKUS_RUNTIME_TRESPASS_H

#include "format/bounds_format.h"
#include "runtime/access.h"

#include <string.h>

struct object {
    uintptr_t start; /* 0 if there is none */
    size_t size;
    bool in_use;
};

struct span;
struct object block_in_slot(const struct span *span, size_t slot);

/* The access begins in or after `below`, and before `above`. The report names the likelier of the
 * two. `place` is "heap", "stack" or "global". */
COLD _Noreturn void trespass_report(const char *place, struct object below, struct object above,
                                    struct access access);

/* What the `room` functions return for memory that they do not guard. They otherwise return the
 * bytes from the access's address to the end of its object, and report an access that is longer. */
#define UNGUARDED SIZE_MAX

ALWAYS_INLINE void red_zone_paint(uintptr_t start)
{
    memset((void *)start, RED_ZONE_VALUE, RED_ZONE_BYTES);
}

#endif
