/* Running other programs. */
#ifndef MARKUS_COMMAND_CHILD_H
#define MARKUS_COMMAND_CHILD_H

#include <sys/types.h>

/* Becomes the program, or exits as a shell would: 127 if it is missing, and otherwise 126. */
_Noreturn void child_exec(char **arguments);

/* Makes a private directory for the files that a child's library writes. */
char *child_make_directory(void);

/* Runs the program to its end, passing on the signals that this process is sent, and returns its
 * wait status. */
int child_supervise(char **arguments);

/* The same, calling `attend` several times a second, and once at the end. */
int child_supervise_and(char **arguments, void (*attend)(pid_t child, void *), void *context);

/* Ends this process in the way that a wait status describes. */
_Noreturn void child_imitate(int status);

/* Runs a program with `input` on its standard input, and returns its standard output. Returns
 * NULL, with errno set, if it cannot be started. */
char *child_capture(const char *const *arguments, const char *input, int *status);

/* The same, with standard error mixed into the output. */
char *child_capture_all(const char *const *arguments, int *status);

#endif
