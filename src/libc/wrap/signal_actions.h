/* Setting a signal's action or an alternate stack through syscall(). */
#ifndef MARKUS_LIBC_WRAP_SIGNAL_ACTIONS_H
#define MARKUS_LIBC_WRAP_SIGNAL_ACTIONS_H

#include "base/arch.h"

long raw_sigaction(int number, const struct kernel_action *action, struct kernel_action *old,
                   size_t mask_bytes);

#endif
