/* The options that this user's programs would get. */
#ifndef MARKUS_COMMAND_CONFIGURATION_H
#define MARKUS_COMMAND_CONFIGURATION_H

#include "format/config_file.h"

/* Reads the configuration files and then MARKUS_OPTIONS, as the library would. Returns a new string
 * with a line for each file that was read. */
char *configuration_read(struct settings_reader reader, config_filter *applies);

/* What a numeric option would be in a program that is started as `path`, and so runs `executable`.
 * The two differ for a script. */
uint64_t configuration_value(enum option_id id, const char *path, const char *executable);

/* Whether the program at `path` would be excluded, with `options` as its MARKUS_OPTIONS. A service
 * of the system goes by the system's file alone, under `system_root`; otherwise that is NULL. */
bool configuration_excludes(const char *path, const char *system_root, const char *options);

/* A new string with a line for each name in a heading. */
char *configuration_headings(void);

#endif
