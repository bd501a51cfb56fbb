#ifndef MARKUS_LIBC_WRAP_SIGNAL_MASKS_H
#define MARKUS_LIBC_WRAP_SIGNAL_MASKS_H

#include <signal.h>

/* Under debug=1, takes SIGSEGV out of a set of signals that are to be blocked. */
void signal_mask_spare_faults(sigset_t *mask);

#endif
