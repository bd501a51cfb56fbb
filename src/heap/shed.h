/* The one way in which the heap gives pages back. usage_count_shed accounts for it.
 * Locks: none needed. The range is the caller's alone. */
#ifndef MARKUS_HEAP_SHED_H
#define MARKUS_HEAP_SHED_H

#include "base/base.h"

/* Each gives back more than the one before. */
enum shedding {
    SHED_NOTHING,   /* as when the pages are locked */
    SHED_PAGES,     /* it reads as zeros */
    SHED_TABLES,    /* and is a new mapping, which can join its neighbours */
    SHED_ADDRESSES, /* it is not mapped */
};

/* Returns what it has done, which may be less than is `wanted`. It may be more only if that is
 * SHED_TABLES, where addresses are dear. */
enum shedding shed(uintptr_t start, size_t size, enum shedding wanted);

/* Drops the whole pages between two addresses. */
void shed_pages_within(uintptr_t start, uintptr_t end);

#endif
