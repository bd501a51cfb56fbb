#include "mistakes.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "format/config_file.h"
#include "support.h"

static struct mistakes found;

static void note(const char *message)
{
    char *line = text_make_printable(text_format("%s", message));
    text_append(&found.messages, "%s\n", line);
    free(line);
}

static bool every_section(const char *pattern)
{
    return pattern != NULL;
}

static void examine(const char *path, const uid_t *reader_id, bool must_exist)
{
    static char text[CONFIG_MOST_BYTES + 1];
    struct settings_reader reader = {.complain = note, .file = path};
    struct stat status;
    bool exists = stat(path, &status) == 0;
    if (!exists && !must_exist)
        return;
    const char *obstacle = exists ? config_obstacle(&status, reader_id) : strerror(errno);
    FILE *file = obstacle ? NULL : fopen(path, "re");
    if (!file) {
        settings_complain(&reader, "the file is ignored: %s",
                          obstacle ? obstacle : strerror(errno));
        return;
    }
    text_append(&found.files, "%s\n", path);
    config_read(reader, text, fread(text, 1, (size_t)status.st_size, file), every_section);
    fclose(file);
}

struct mistakes mistakes_find(void)
{
    struct config_files files;
    uid_t user = geteuid();
    found = (struct mistakes){text_format("%s", ""), text_format("%s", "")};
    config_locate(&files);
    if (files.system)
        examine(files.system, NULL, false);
    if (files.user)
        examine(files.user, files.chosen ? NULL : &user, files.chosen);
    settings_read(&(struct settings_reader){.complain = note}, getenv("MARKUS_OPTIONS"));
    return found;
}
