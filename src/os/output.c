#include "os/output.h"

#include "base/sys.h"
#include "format/option_table.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static bool expand_path(const char *pattern, char *path, size_t size)
{
    /* No shell expands it in a configuration file, or after "=". */
    const char *home = strncmp(pattern, "~/", 2) ? NULL : secure_getenv("HOME");
    size_t used = home ? (size_t)snprintf(path, size, "%s", home) : 0;
    pattern += home != NULL;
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

int output_open(const char *pattern, int mode)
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
    if (fd < 0 || sys_status_of(fd, &status) < 0 || !S_ISREG(status.st_mode))
        return fd;
    long error = status.st_nlink > 1 ? -EMLINK : 0;
    if (!error && mode == O_TRUNC && status.st_size)
        error = sys(ftruncate, fd, 0);
    if (error)
        sys(close, fd);
    return error ? (int)error : fd;
}

long output_to_file(const char *pattern, int mode, const char *text, size_t length)
{
    int fd = output_open(pattern, mode);
    if (fd < 0)
        return fd;
    long result = sys_write_all(fd, text, length);
    sys(close, fd);
    return result;
}
