/* Tells from a program's file whether a preloaded library can protect it. */
#ifndef MARKUS_COMMAND_PROGRAM_H
#define MARKUS_COMMAND_PROGRAM_H

#include <stdbool.h>
#include <sys/types.h>

/* Looks `name` up as execvp does. Returns a new string, or NULL. */
char *program_find(const char *name);
char *program_find_file(const char *name); /* behind any link */
bool program_is_installed(const char *name);

/* The program that will interpret a script, seeing through env. A new string, or NULL. */
char *program_interpreter(const char *path);

/* The files in PATH, and where daemons are kept. Ends with NULL. */
char **programs_installed(void);

/* Who will start a program. */
struct caller {
    uid_t user;
    gid_t group;
    bool may_change_ids;
    const char *root; /* put before each path */
};

/* This process. */
struct caller program_caller(void);

/* Its texts are new strings. */
struct outlook {
    char *executable; /* the program's own file, or its interpreter's */
    char *obstacle;   /* such as "it is statically linked"; or NULL */
    bool certain;     /* or else the obstacle holds only for other users */
    bool breaks;      /* a preload would do the program harm */
};

struct outlook program_outlook(const char *path, struct caller caller);

/* Warns of what will not be as the user expects in a program that can be protected. */
void program_remark(const char *name);

/* Warns if `name` will not be protected. Returns false if a preload would do it harm. */
bool program_warn(const char *name);

/* Why an executable cannot be protected, whoever runs it, as a phrase such as "is statically
 * linked"; or NULL. */
const char *program_obstacle(const char *path);

/* "Flatpak" or "Snap" if this program starts an application in such a sandbox; or NULL. */
const char *program_sandbox(const char *path);

#endif
