/* Calls that need the process to have one thread, or that change the rights of one thread only. Our
 * threads end before such a call. They come back when needed, with the rights of their starter. */
#ifndef MARKUS_LIBC_WRAP_CONFINEMENT_H
#define MARKUS_LIBC_WRAP_CONFINEMENT_H

#include "base/base.h"

/* Whether this prctl is such a call. Also takes note of a seccomp filter. */
bool prctl_confines(const long *arguments);

/* Has our threads make any other prctl that changed the caller's rights. Returns `result`. */
long after_prctl(const long *arguments, long result);

/* Whether this ioctl gives a range to the program's own userfaultfd, so that ours must let go. */
bool ioctl_confines(unsigned long request);

#endif
