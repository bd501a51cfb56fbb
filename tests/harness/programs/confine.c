/* confine docker|systemd PROGRAM [ARG...] runs a program under a seccomp filter like that of a
 * container, or of a hardened unit. Build it with -D_GNU_SOURCE. */
#include "../include/profiles.h"
#include <stdio.h>
#include <unistd.h>

int main(int argc, char **argv)
{
    enum { USAGE = 2, CANNOT_SET_UP = 77, NOT_FOUND = 127 };
    if (argc < 3 || (strcmp(argv[1], "docker") != 0 && strcmp(argv[1], "systemd") != 0)) {
        fputs("usage: confine docker|systemd PROGRAM [ARG...]\n", stderr);
        return USAGE;
    }
    if (!profile_install(argv[1])) {
        perror("confine: cannot install a seccomp filter");
        return CANNOT_SET_UP;
    }
    execvp(argv[2], &argv[2]);
    perror(argv[2]);
    return NOT_FOUND;
}
