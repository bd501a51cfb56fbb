/* What the machine allows this process. */
#ifndef MARKUS_OS_LIMITS_H
#define MARKUS_OS_LIMITS_H

#include "base/base.h"

/* Processors that it may keep busy: its affinity, within its cgroup's quota. 0 if not yet known. */
unsigned limits_processors(void);

/* The quota takes descriptors, so it is read only if the program cannot see those: `may_open`.
 * That happens once, until limits_forget. */
void limits_count_processors(bool may_open);
void limits_forget(void);

/* The lesser of RLIMIT_AS and RLIMIT_DATA, or SIZE_MAX if there is none or we may not ask. */
size_t limits_address_bytes(void);

#endif
