/* Which process this is. Fork handlers miss raw forks, and a vfork child borrows its parent's
 * memory, so a page that the kernel wipes in every copy tells them apart. */
#ifndef MARKUS_OS_PROCESS_H
#define MARKUS_OS_PROCESS_H

#include "base/base.h"

#include <sys/types.h>

void process_init(void);

/* The process that our state describes, or 0 before process_init. */
pid_t process_id(void);

/* True, for one caller, in a copy whose state still describes its parent. Costs no system call. */
bool process_claim_new_copy(void);

/* The state now describes this process. */
void process_adopt(void);

/* Whether the caller runs in another process's memory, as after vfork. */
bool process_is_borrowed(void);

#endif
