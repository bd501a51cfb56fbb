/* Reads options as people type them, in MARKUS_OPTIONS or on a line of a configuration file:
 * docs/options.md has the syntax. Nothing here allocates. */
#ifndef MARKUS_FORMAT_SETTINGS_H
#define MARKUS_FORMAT_SETTINGS_H

#include "option_table.h"

struct settings_reader {
    /* Gets each good setting, in order. May be NULL. */
    bool (*set)(const struct option_info *option, const char *value, size_t length);

    /* Gets one line for each mistake. */
    void (*complain)(const char *message);

    /* Where the text is from, for messages; NULL for the environment. */
    const char *file;
    unsigned line;
};

void settings_read(const struct settings_reader *reader, const char *text);

__attribute__((format(printf, 2, 3))) void settings_complain(const struct settings_reader *reader,
                                                             const char *format, ...);

#endif
