/* Reads options as people type them, in MARKUS_OPTIONS or on a line of a configuration file:
 * docs/manual/options.md has the syntax. Nothing here allocates. */
#ifndef MARKUS_FORMAT_SETTINGS_H
#define MARKUS_FORMAT_SETTINGS_H

#include "option_table.h"

/* What has so many is no list of options, and every process would repeat them all. */
enum { SETTINGS_MOST_MISTAKES = 10 };

struct settings_reader {
    /* Gets each good setting, in order. May be NULL. */
    bool (*set)(const struct option_info *option, const char *value, size_t length);

    /* Gets one line for each mistake. May be NULL. */
    void (*complain)(const char *message);

    /* Where the text is from, for messages; NULL for the environment. */
    const char *file;
    unsigned line;

    unsigned mistakes; /* so far; reading ends at the most */
};

void settings_read(struct settings_reader *reader, const char *text);

/* Whether `text` is settings, perhaps with a slip, rather than words for people. */
bool settings_are_meant(const char *text);

__attribute__((format(printf, 2, 3))) void settings_complain(struct settings_reader *reader,
                                                             const char *format, ...);

#endif
