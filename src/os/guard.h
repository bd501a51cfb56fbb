/* The one way to make our own pages fault on any access. Locks: none needed. */
#ifndef MARKUS_OS_GUARD_H
#define MARKUS_OS_GUARD_H

#include "base/base.h"

/* Newer than some supported headers. */
enum { ADVICE_GUARD_INSTALL = 102, ADVICE_GUARD_REMOVE = 103 };

enum guard {
    GUARD_NONE,
    GUARD_MARKED, /* in the page tables, which costs no mapping: Linux 6.13, and unlocked memory */
    GUARD_MAPPED, /* by protection, within the budget of mappings */
    GUARD_SEALED, /* the same, by a new mapping, which has no pages, page tables or charge */
};

/* Marks the pages if it can. If not they must hold zeros, unless `vacate` is set, which revokes
 * them for preference. */
enum guard guard_install(uintptr_t start, size_t size, bool vacate);

/* By protection alone, so that the pages stay. The caller keeps the number of such ranges small. */
bool guard_shut(uintptr_t start, size_t size, bool shut);

/* What is shut is a mapping of its own already, so this needs no budget. */
void guard_seal_shut(uintptr_t start, size_t size);

/* Leaves pages of zeros. Returns false if the kernel refuses, and the guard stays. */
bool guard_remove(uintptr_t start, size_t size, enum guard guard);

#endif
