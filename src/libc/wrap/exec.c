/* exec keeps a pending signal and resets its handler, so one of ours on its way would kill the new
 * program. No stop may begin meanwhile. glibc's own calls bypass execve, hence every form
 * is here. */
#include "diagnose/launches.h"
#include "os/next.h"
#include "process/exclusion.h"

#include <alloca.h>
#include <fcntl.h>
#include <stdarg.h>
#include <unistd.h>

/* Declares `launch`. An exec that returns has failed. */
#define BEGIN_EXEC(directory, path, environment)                   \
    __attribute__((cleanup(launch_failed))) struct launch launch = \
        LAUNCH(LAUNCH_IN_PLACE, directory, path, environment);     \
    EXCLUDE(EXCLUDE_STEPS)

EXPORT int execve(const char *path, char *const argv[], char *const envp[])
{
    BEGIN_EXEC(AT_FDCWD, path, envp);
    return NEXT(execve)(path, argv, launch.environment);
}

EXPORT int execveat(int directory, const char *path, char *const argv[], char *const envp[],
                    int flags)
{
    BEGIN_EXEC(directory, path, envp);
    return NEXT(execveat)(directory, path, argv, launch.environment, flags);
}

EXPORT int fexecve(int fd, char *const argv[], char *const envp[])
{
    BEGIN_EXEC(fd, "", envp);
    return NEXT(fexecve)(fd, argv, launch.environment);
}

EXPORT int execv(const char *path, char *const argv[])
{
    BEGIN_EXEC(AT_FDCWD, path, environ);
    return launch.environment == environ ? NEXT(execv)(path, argv)
                                         : NEXT(execve)(path, argv, launch.environment);
}

EXPORT int execvp(const char *file, char *const argv[])
{
    BEGIN_EXEC(AT_FDCWD, file, environ);
    return launch.environment == environ ? NEXT(execvp)(file, argv)
                                         : NEXT(execvpe)(file, argv, launch.environment);
}

EXPORT int execvpe(const char *file, char *const argv[], char *const envp[])
{
    BEGIN_EXEC(AT_FDCWD, file, envp);
    return NEXT(execvpe)(file, argv, launch.environment);
}

enum listed_form { PLAIN, SEARCHING, WITH_ENVIRONMENT };

static int exec_listed(enum listed_form form, const char *path, const char *first, va_list rest)
{
    size_t count = 0;
    va_list counted;
    va_copy(counted, rest);
    for (const char *word = first; word; word = va_arg(counted, const char *))
        count++;
    va_end(counted);

    char **argv = alloca((count + 1) * sizeof *argv);
    argv[0] = (char *)first;
    for (size_t i = 1; i <= count; i++)
        argv[i] = va_arg(rest, char *);
    if (form == WITH_ENVIRONMENT)
        return execve(path, argv, va_arg(rest, char **));
    return form == SEARCHING ? execvp(path, argv) : execv(path, argv);
}

#define DEFINE_LISTED(name, form)                             \
    EXPORT int name(const char *path, const char *first, ...) \
    {                                                         \
        va_list rest;                                         \
        va_start(rest, first);                                \
        int result = exec_listed(form, path, first, rest);    \
        va_end(rest);                                         \
        return result;                                        \
    }

DEFINE_LISTED(execl, PLAIN)
DEFINE_LISTED(execlp, SEARCHING)
DEFINE_LISTED(execle, WITH_ENVIRONMENT)
