/* Reports a bug in the program: its first line, and then all that helps to find it. Safe in a
 * signal handler, under any lock, on a small stack and in a sandbox, and every wait has a limit. */
#ifndef MARKUS_DIAGNOSE_DETECTION_H
#define MARKUS_DIAGNOSE_DETECTION_H

#include "base/base.h"

#include <ucontext.h>

enum gravity {
    BUG_FATAL,      /* the program cannot go on */
    BUG_SURVIVABLE, /* it can, if on_error or a suppression says so */
    BUG_HANDLED,    /* the program's own signal handler decides */
    BUG_UNKNOWN,    /* a signal is ending it, which only the records are told */
};

struct bug {
    enum gravity gravity;
    uintptr_t address;         /* in the block that is concerned, or 0 */
    const void *caller;        /* where the stack begins, as for report_bug, */
    const ucontext_t *context; /* or else where a signal arrived */
    const char *access;
};

/* The handler that stands in for the default action of signals, once there is one. */
INTERNAL void *detection_own_handler;

/* Takes over report_bug. */
void detection_init(void);

/* Returns whether the program is to go on. If not, the caller ends it, by the signal of
 * `context` or by abort, and the other threads may stay stopped until then. */
COLD PRINTF_LIKE(2) bool detection_report(struct bug bug, const char *format, ...);

/* Whether bugs go to error_file or to `markus debug`, and not straight to standard error. */
bool detection_keeps_records(void);

/* Whether this thread has reported a bug that ends the program. */
bool detection_is_fatal_here(void);

/* Keeps the process from exiting, as if all were well, in the middle of another thread's report. */
void detection_await(void);

#endif
