/* Tells from a program's file whether a preloaded library can protect it. */
#ifndef MARKUS_COMMAND_PROGRAM_H
#define MARKUS_COMMAND_PROGRAM_H

/* Warns if `name`, looked up as execvp does, will not be protected. */
void program_warn(const char *name);

/* Why an executable cannot be protected, whoever runs it, as a phrase such as "is statically
 * linked"; or NULL. */
const char *program_obstacle(const char *path);

/* "Flatpak" or "Snap" if this program starts an application in such a sandbox; or NULL. */
const char *program_sandbox(const char *path);

#endif
