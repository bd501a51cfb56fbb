/* The configuration files: docs/manual/options.md has their format. Nothing here allocates. */
#ifndef MARKUS_FORMAT_CONFIG_FILE_H
#define MARKUS_FORMAT_CONFIG_FILE_H

#include "settings.h"

#include <sys/stat.h>

#define CONFIG_SYSTEM_FILE "/etc/markus.conf"

enum { CONFIG_MOST_BYTES = 32 << 10, CONFIG_PATH_BYTES = 1024 };

struct config_files {
    const char *system, *user; /* NULL for none */
    bool chosen;               /* `user` is the one that MARKUS_CONFIG names, so it must exist */
    char room[CONFIG_PATH_BYTES];
};

/* A program that has gained privileges gets the system's alone. */
void config_locate(struct config_files *files);

/* Why a file must not be read, or NULL. `reader_id` is the effective user's, for the user's file:
 * root may well run with somebody else's HOME. It is NULL for the system's. */
const char *config_obstacle(const struct stat *status, const uid_t *reader_id);

/* Whether a section that is headed by this name or pattern is to be read. */
typedef bool config_filter(const char *pattern);

/* Reads a file's contents, which it overwrites; there must be room for one byte more. */
void config_read(struct settings_reader reader, char *text, size_t length, config_filter *applies);

/* `*` in the pattern stands for any text, and letter case does not count. */
bool config_matches(const char *pattern, const char *name);

/* Whether a heading names the program that was started as `path`. `is_program`, unless NULL, is
 * asked whether a file is that program's executable. */
bool config_names(const char *pattern, const char *path, config_filter *is_program);

/* Cuts the next name off a heading or an `exclude` list. NULL at its end. */
char *config_next_name(char **list);

/* "Nearly" is but for letter case, or '-' for '_': a loose match must not cost the protection. */
enum config_exclusion { CONFIG_INCLUDED, CONFIG_NEARLY_EXCLUDED, CONFIG_EXCLUDED };

/* What the value of `exclude` says of a program, which is given as for config_names. */
enum config_exclusion config_excludes(const char *list, const char *path,
                                      config_filter *is_program);

#endif
