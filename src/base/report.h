/* Messages, made without allocating. */
#ifndef MARKUS_BASE_REPORT_H
#define MARKUS_BASE_REPORT_H

#include "base/base.h"

#include <stdarg.h>

enum { REPORT_BYTES = 1024 };

/* Writes "markus: ", the text and a newline to standard error, in one piece. */
COLD PRINTF_LIKE(1) void report(const char *format, ...);
COLD PRINTF_LIKE(1) _Noreturn void report_fatal(const char *format, ...);

COLD __attribute__((format(printf, 1, 0))) void report_values(const char *format, va_list values);

/* For a bug in the program. Like report_fatal, but goes on to name the program and the process, and
 * to show the stack and the provenance of the block at `address`, which may be NULL. The stack
 * begins at the return address `caller` or, if that is NULL, where the library was entered. The
 * text must begin with the kind of bug, in words. Locks: any may be held. */
COLD PRINTF_LIKE(3) _Noreturn void report_bug(const void *address, const void *caller,
                                              const char *format, ...);

/* Does that, but for the abort. A higher layer sets it at start-up. */
INTERNAL void (*report_explainer)(const void *address, const void *caller, const char *format,
                                  va_list *values);

/* Writes ready-made lines of any length to standard error, in one piece. */
COLD void report_text(const char *text);

#define report_once(...)                   \
    do {                                   \
        static _Atomic bool said;          \
        if (!atomic_exchange(&said, true)) \
            report(__VA_ARGS__);           \
    } while (0)

/* This thread has no standard error. Its messages wait for report_flush on another. */
void report_defer_on_this_thread(void);
void report_flush(void);

/* For such a thread, when the process is about to end: gets it the program's standard error. */
void report_take_stderr(void);

/* Keeps a copy of standard error, for programs that close it before they exit. */
void report_keep_stderr(void);

/* The name of an errno value, such as "EPERM". */
const char *report_error_name(long negative_errno);

#endif
