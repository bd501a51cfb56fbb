/* Finding libmarkus, and arranging for children to load it. */
#ifndef MARKUS_COMMAND_LIBRARY_H
#define MARKUS_COMMAND_LIBRARY_H

#include <stdbool.h>

/* Returns the absolute path of `chosen` or, if that is NULL, of the library that belongs to this
 * command. Fails if there is none. */
char *library_find(const char *chosen);

/* Where a file that belongs to this command is, or should be: `built_name` beside the command in
 * the build folder, or `installed_name` under the library's folder. */
char *library_find_companion(const char *built_name, const char *installed_name);

/* Puts the library first in LD_PRELOAD. */
void library_preload(const char *library);

/* Takes every libmarkus out of LD_PRELOAD, as a protected session would have it there. */
void library_unload(void);

/* Whether `path` has the name of a shared libmarkus. */
bool library_is_markus(const char *path);

#endif
