/* launch PID_FILE PROGRAM [ARG...] starts a program as the child of our own parent.
 *
 * ru_maxrss survives exec, so a program that pytest starts has pytest's peak from the outset, and
 * cannot see itself grow. One that is forked from here has only this small program's. */
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <unistd.h>

int main(int argc, char **argv)
{
    if (argc < 3)
        return 2;
    long pid = syscall(SYS_clone, CLONE_PARENT | CLONE_VFORK | SIGCHLD, 0, 0, 0, 0);
    if (pid == 0) {
        setsid();
        execvp(argv[2], &argv[2]);
        perror(argv[2]);
        _exit(127);
    }
    FILE *file = pid > 0 ? fopen(argv[1], "w") : NULL;
    return !file || fprintf(file, "%ld", pid) < 0 || fclose(file) != 0;
}
