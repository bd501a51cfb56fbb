/* The calls that block go through the gate, so that a stop need not signal the thread. */
#ifndef MARKUS_LIBC_WRAP_WAITS_H
#define MARKUS_LIBC_WRAP_WAITS_H

/* syscall(), behind the gate if that call is one that blocks. */
long wait_by_number(long number, const long *a);

#endif
