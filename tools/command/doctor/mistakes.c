#include "mistakes.h"

#include <stdlib.h>

#include "configuration.h"
#include "support.h"

static char *messages;

static void note(const char *message)
{
    char *line = text_make_printable(text_format("%s", message));
    text_append(&messages, "%s\n", line);
    free(line);
}

static bool every_section(const char *pattern)
{
    return pattern != NULL;
}

struct mistakes mistakes_find(void)
{
    messages = text_format("%s", "");
    char *files = configuration_read((struct settings_reader){.complain = note}, every_section);
    return (struct mistakes){files, messages};
}
