/* Running other programs. */
#ifndef MARKUS_COMMAND_CHILD_H
#define MARKUS_COMMAND_CHILD_H

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

/* Becomes the program, or exits as a shell would: 127 if it is missing, and otherwise 126. */
_Noreturn void child_exec(char **arguments);
bool child_could_not_start(int status); /* from wait */

/* Makes a private directory for the files that a child's library writes. */
char *child_make_directory(void);

/* For child_supervise, which fills in all but the first two. Those may be NULL. */
struct supervision {
    void (*prepare)(struct supervision *); /* in the child, just before the exec */
    /* Called many times a second. Once the program has ended, returns whether to go on waiting. */
    bool (*attend)(struct supervision *);
    pid_t child;
    int status;
    uint64_t ended_ns;       /* 0 while the program runs */
    int interruption;        /* the last signal that asked this process to end, */
    uint64_t interrupted_ns; /* and when */
};

/* Runs the program to its end, passing on the signals that this process is sent, and returns its
 * wait status. With `attend`, descendants that outlive their parents become our children. */
int child_supervise(char **arguments, struct supervision *supervision);

/* Ends this process in the way that a wait status describes. */
_Noreturn void child_imitate(int status);

/* Runs a program without input, and returns its output and errors. Returns NULL, with errno set, if
 * it cannot be started. */
char *child_capture_all(const char *const *arguments, int *status);

#endif
