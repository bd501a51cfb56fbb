/* Reading and writing through syscall(). */
#ifndef MARKUS_LIBC_WRAP_WAIT_TRANSFERS_H
#define MARKUS_LIBC_WRAP_WAIT_TRANSFERS_H

/* POLLIN or POLLOUT if this system call is a transfer on its first argument, or else 0. */
short transfer_event_of(long number);

/* Makes such a call with its six arguments, and resumes it after a stop. */
long transfer_by_number(long number, const long *a);

#endif
