/* Messages, made without allocating. */
#ifndef MARKUS_BASE_REPORT_H
#define MARKUS_BASE_REPORT_H

#include "base/base.h"

enum { REPORT_BYTES = 1024 };

/* Writes "markus: ", the text and a newline to standard error, in one piece. */
COLD PRINTF_LIKE(1) void report(const char *format, ...);
COLD PRINTF_LIKE(1) _Noreturn void report_fatal(const char *format, ...);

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
