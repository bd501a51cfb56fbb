/* Copying the process, through glibc's fork or around it. */
#ifndef MARKUS_LIBC_WRAP_FORK_H
#define MARKUS_LIBC_WRAP_FORK_H

#include "base/base.h"

void fork_install_handlers(void);

/* Around a system call that copies the process without running handlers. */
bool raw_fork_begins(void);
void raw_fork_ends(bool prepared, long result);

#endif
