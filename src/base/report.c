#include "base/report.h"

#include "base/options.h"
#include "base/sys.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static THREAD_LOCAL bool deferring;

/* Only the one deferring thread appends, and only while nobody is flushing. */
static char deferred[2 * REPORT_BYTES];
static _Atomic size_t deferred_length;

static int spare_stderr = -1;
static struct stat spare_identity;

static long status_of(int fd, struct stat *status)
{
    return sys(newfstatat, fd, "", status, AT_EMPTY_PATH);
}

static void write_to_stderr(const char *text, size_t length)
{
    if (sys_write_all(STDERR_FILENO, text, length) != -EBADF || spare_stderr < 0)
        return;
    struct stat now = {0};
    if (status_of(spare_stderr, &now) == 0 && now.st_dev == spare_identity.st_dev &&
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

static __attribute__((format(printf, 1, 0))) void report_list(const char *format, va_list values)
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
    report_list(format, values);
    va_end(values);
}

void report_fatal(const char *format, ...)
{
    va_list values;
    va_start(values, format);
    report_list(format, values);
    va_end(values);
    abort();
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

void report_keep_stderr(void)
{
    enum { OUT_OF_THE_WAY = 900 };
    if (status_of(STDERR_FILENO, &spare_identity) == 0)
        spare_stderr = (int)sys(fcntl, STDERR_FILENO, F_DUPFD_CLOEXEC, OUT_OF_THE_WAY);
}

const char *report_error_name(long negative_errno)
{
    const char *name = strerrorname_np((int)-negative_errno);
    return name ? name : "an unknown error";
}

static bool expand_path(const char *pattern, char *path, size_t size)
{
    size_t used = 0;
    for (; *pattern && used < size; pattern++) {
        if (pattern[0] == '%' && pattern[1] == 'p') {
            used += (size_t)snprintf(path + used, size - used, "%d", sys_getpid());
            pattern++;
        } else {
            path[used++] = *pattern;
        }
    }
    if (used < size)
        path[used] = '\0';
    return used < size;
}

int report_open(const char *pattern, int mode)
{
    char path[OPTION_TEXT_BYTES + 64];
    if (!expand_path(pattern, path, sizeof path))
        return -ENAMETOOLONG;

    /* Only root can plant a link under /dev, and /dev/stderr is one. */
    bool device = !strncmp(path, "/dev/std", strlen("/dev/std")) && !strchr(path + 5, '/');
    if (device)
        return sys_open(path, O_WRONLY | O_APPEND | O_NOCTTY);

    /* Look before truncating: a second name means a planted hard link. */
    int flags = O_WRONLY | O_CREAT | O_NOFOLLOW | O_NOCTTY | O_NONBLOCK;
    int fd = sys_open(path, flags | O_APPEND);
    struct stat status = {0};
    if (fd < 0 || status_of(fd, &status) < 0 || !S_ISREG(status.st_mode))
        return fd;
    long error = status.st_nlink > 1 ? -EMLINK : 0;
    if (!error && mode == O_TRUNC && status.st_size)
        error = sys(ftruncate, fd, 0);
    if (error)
        sys(close, fd);
    return error ? (int)error : fd;
}

long report_to_file(const char *pattern, int mode, const char *text, size_t length)
{
    int fd = report_open(pattern, mode);
    if (fd < 0)
        return fd;
    long result = sys_write_all(fd, text, length);
    sys(close, fd);
    return result;
}
