/* Finds the processes that already run a command. */
#ifndef MARKUS_COMMAND_COPIES_H
#define MARKUS_COMMAND_COPIES_H

#include <stdbool.h>
#include <sys/types.h>

/* One of a process's files in /proc that holds words, such as "cmdline" or "environ". Ends with
 * NULL, and is empty if it cannot be read. One call of free() releases it. */
char **process_words(pid_t pid, const char *file);

/* Whether the process is this user's, and has this HOME. */
bool process_shares_home(pid_t pid);

/* Whether this user runs the command's program in the process, with whatever arguments. An
 * interpreter counts only with the same ones. `command` ends with NULL. */
bool process_is_copy(pid_t pid, char *const *command);

/* Warns if an unprotected copy is open that the command may hand its work to. */
void copies_warn(char *const *command);

#endif
