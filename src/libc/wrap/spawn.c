/* The calls that start a program without passing through exec.c, for the sake of `markus debug`. */
#include "diagnose/launches.h"
#include "os/next.h"

#include <fcntl.h>
#include <spawn.h>
#include <stdlib.h>

#define DEFINE_SPAWN(name)                                                                       \
    EXPORT int name(pid_t *pid, const char *path, const posix_spawn_file_actions_t *actions,     \
                    const posix_spawnattr_t *attributes, char *const argv[], char *const envp[]) \
    {                                                                                            \
        struct launch launch = LAUNCH(LAUNCH_AS_CHILD, AT_FDCWD, path, envp);                    \
        int error = NEXT(name)(pid, path, actions, attributes, argv, launch.environment);        \
        if (error)                                                                               \
            launch_failed(&launch);                                                              \
        return error;                                                                            \
    }

DEFINE_SPAWN(posix_spawn)
DEFINE_SPAWN(posix_spawnp)

/* A caller of the older version, which gives scripts to the shell, must still find glibc's. */
#ifdef __x86_64__
__asm__(".symver posix_spawn, posix_spawn@@GLIBC_2.15, remove\n"
        ".symver posix_spawnp, posix_spawnp@@GLIBC_2.15, remove");
#endif

EXPORT int system(const char *command)
{
    launches_mend_environ();
    return NEXT(system)(command);
}
