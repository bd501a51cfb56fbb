/* mremap for a range that the kernel keeps as several mappings, and so refuses with EFAULT. */
#ifndef MARKUS_OS_PIECES_H
#define MARKUS_OS_PIECES_H

#include "base/base.h"

struct remap {
    uintptr_t start;
    size_t size, new_size;
    int flags;
    uintptr_t target;
};

/* Whether the range reaches beyond one mapping. */
bool pieces_are_several(uintptr_t start, size_t size);

/* Returns what the system call would for a single mapping, or -EFAULT with nothing changed if part
 * of the range is not mapped. Nobody may split the pieces further meanwhile. */
long pieces_remap(struct remap request);

#endif
