/* Finds the processes that already run a command. */
#ifndef MARKUS_COMMAND_COPIES_H
#define MARKUS_COMMAND_COPIES_H

#include <stdbool.h>
#include <sys/types.h>

#include "wrappers.h"

/* One of a process's files in /proc that holds words, such as "cmdline" or "environ". Ends with
 * NULL, and is empty if it cannot be read. One call of free() releases it. */
char **process_words(pid_t pid, const char *file);

/* Whether the process is this user's, and has this HOME. */
bool process_shares_home(pid_t pid);

/* What the processes of a command look like: its program, and those behind it if it is a wrapper.
 */
struct likeness {
    struct form {
        const char *path, *file; /* as started, and behind any link */
        char **arguments;        /* those that must be the same, which is so for an interpreter */
        bool is_script;
    } forms[WRAPPERS_MOST];
    size_t count;
};

/* `command` ends with NULL. */
struct likeness likeness_of(char **command);

/* Whether the process is this user's, and looks like that. */
bool process_is_copy(pid_t pid, const struct likeness *likeness);

/* Warns if an unprotected copy is open that the command may hand its work to. */
void copies_warn(char **command);

#endif
