/* Guard pages, which fault on any access. From Linux 6.13 they are free. Before that, and in locked
 * memory, each costs mappings, so only a fixed number exist at a time. Locks: none needed. */
#ifndef MARKUS_OS_GUARD_H
#define MARKUS_OS_GUARD_H

#include "base/base.h"

enum guard { GUARD_NONE, GUARD_MARKED, GUARD_MAPPED };

/* The pages must be ours, and hold zeros. */
enum guard guard_install(uintptr_t start, size_t size);

/* Leaves pages of zeros. Returns false if the kernel refuses, and the guard stays. */
bool guard_remove(uintptr_t start, size_t size, enum guard guard);

#endif
