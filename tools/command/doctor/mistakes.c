#include "mistakes.h"

#include <stdlib.h>
#include <string.h>

#include "common/configuration.h"
#include "common/program.h"
#include "common/support.h"
#include "format/spelling.h"

static char *messages, *notes;

/* The list that an earlier line of this section gave to `exclude`. */
static char *excluded;

static void note(const char *message)
{
    SCOPED char *line = text_make_printable(text_format("%s", message));
    text_append(&messages, "%s\n", line);
}

/* Only a note, since the program may be installed later, or where we do not look. */
static void note_if_unknown(const char *where, const char *name)
{
    if (strchr(name, '*') || program_is_installed(name))
        return;
    struct guess guess = {.typed = name, .length = strlen(name)};
    for (char **path = programs_installed(); *path; path++) {
        if (config_names(name, *path, NULL))
            return;
        guess_consider(&guess, path_name(*path));
    }
    SCOPED char *line = text_format("%s names '%s', and no such program was found", where, name);
    if (guess.best)
        text_append(&line, "; did you mean %s?", guess.best);
    text_append(&notes, "%s\n", text_make_printable(line));
}

static bool note_heading(const char *pattern)
{
    note_if_unknown("a heading", pattern);
    free(excluded);
    excluded = NULL;
    return true;
}

static bool note_setting(const struct option_info *option, const char *value, size_t length)
{
    if (option != &option_table[OPT_exclude])
        return true;
    SCOPED char *list = text_make_printable(text_format("%.*s", (int)length, value));
    if (excluded && *excluded && !strstr(list, excluded))
        text_append(&notes, "exclude=%s replaces exclude=%s; to keep both, write one list\n", list,
                    excluded);
    free(excluded);
    excluded = text_format("%s", list);
    char *rest = list;
    if (!program_is_installed(list))
        for (const char *name; (name = config_next_name(&rest));)
            note_if_unknown("exclude", name);
    return true;
}

struct mistakes mistakes_find(void)
{
    messages = text_format("%s", "");
    notes = text_format("%s", "");
    char *files = configuration_read(
        (struct settings_reader){.set = note_setting, .complain = note}, note_heading);
    return (struct mistakes){files, messages, notes};
}
