#include "base/report.h"

#include "base/sys.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <unistd.h>

void (*report_explainer)(const void *, const void *, const char *, va_list *);

static THREAD_LOCAL bool deferring;

/* Only the one deferring thread appends, and only while nobody is flushing. */
static char deferred[2 * REPORT_BYTES];
static _Atomic size_t deferred_length;

static int spare_stderr = -1;
static struct stat spare_identity;

static void write_to_stderr(const char *text, size_t length)
{
    if (sys_write_all(STDERR_FILENO, text, length) != -EBADF || spare_stderr < 0)
        return;
    struct stat now = {0};
    if (sys_status_of(spare_stderr, &now) == 0 && now.st_dev == spare_identity.st_dev &&
        now.st_ino == spare_identity.st_ino)
        sys_write_all(spare_stderr, text, length);
}

static void defer(const char *line, size_t length)
{
    size_t used = load_acquire(&deferred_length);
    while (used + length <= sizeof deferred) {
        memcpy(deferred + used, line, length);
        if (atomic_compare_exchange_strong(&deferred_length, &used, used + length))
            return;
    }
}

void report_values(const char *format, va_list values)
{
    static const char prefix[] = "markus: ";
    char line[REPORT_BYTES];
    int saved_errno = errno;
    memcpy(line, prefix, sizeof prefix);
    vsnprintf(line + strlen(prefix), sizeof line - strlen(prefix), format, values);
    errno = saved_errno;

    size_t length = 0;
    for (; line[length]; length++)
        if ((unsigned char)line[length] < ' ')
            line[length] = '?';
    line[length++] = '\n';
    (deferring ? defer : write_to_stderr)(line, length);
}

void report(const char *format, ...)
{
    va_list values;
    va_start(values, format);
    report_values(format, values);
    va_end(values);
}

void report_fatal(const char *format, ...)
{
    report_take_stderr();
    va_list values;
    va_start(values, format);
    report_values(format, values);
    va_end(values);
    abort();
}

void report_bug(const void *address, const void *caller, const char *format, ...)
{
    va_list values;
    va_start(values, format);
    if (report_explainer)
        report_explainer(address, caller, format, &values);
    else
        report_values(format, values);
    va_end(values);
    abort();
}

void report_text(const char *text)
{
    (deferring ? defer : write_to_stderr)(text, strlen(text));
}

void report_broken_invariant(const char *condition, const char *file, int line)
{
    report_fatal("internal error at %s:%d: %s", file, line, condition);
}

void report_defer_on_this_thread(void)
{
    deferring = true;
}

static COLD void flush_slow(void)
{
    char text[sizeof deferred];
    size_t length = load_acquire(&deferred_length);
    do
        memcpy(text, deferred, length);
    while (!atomic_compare_exchange_strong(&deferred_length, &length, 0));
    write_to_stderr(text, length);
}

void report_flush(void)
{
    if (unlikely(load_relaxed(&deferred_length)) && !deferring)
        flush_slow();
}

/* Through whichever thread has one, since the main thread may have ended. Not for a socket. */
static bool reopen_stderr(pid_t thread, void *result)
{
    char path[64];
    long *fd = result;
    snprintf(path, sizeof path, "/proc/self/task/%d/fd/2", thread);
    *fd = sys_open(path, O_WRONLY | O_APPEND | O_NOCTTY | O_NONBLOCK);
    return *fd < 0;
}

void report_take_stderr(void)
{
    if (!deferring)
        return;
    sys(close, STDERR_FILENO);
    long process = sys(prctl, PR_GET_SECCOMP) ? -EPERM : sys(pidfd_open, sys_getpid(), 0);
    long fd = process < 0 ? process : sys(pidfd_getfd, process, STDERR_FILENO, 0);
    if (fd < 0)
        sys_each_thread(reopen_stderr, &fd);
    if (fd >= 0 && fd != STDERR_FILENO)
        sys(dup3, fd, STDERR_FILENO, 0);
    deferring = false;
    report_flush();
}

void report_keep_stderr(void)
{
    enum { OUT_OF_THE_WAY = 900 };
    if (sys_status_of(STDERR_FILENO, &spare_identity) == 0)
        spare_stderr = (int)sys(fcntl, STDERR_FILENO, F_DUPFD_CLOEXEC, OUT_OF_THE_WAY);
}

const char *report_error_name(long negative_errno)
{
    const char *name = strerrorname_np((int)-negative_errno);
    return name ? name : "an unknown error";
}
