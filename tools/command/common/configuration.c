#include "configuration.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "support.h"

static bool read_file(struct settings_reader reader, config_filter *applies, const char *path,
                      const uid_t *reader_id, bool must_exist)
{
    static char text[CONFIG_MOST_BYTES + 1];
    struct stat status;
    bool exists = path && stat(path, &status) == 0;
    if (!exists && !must_exist)
        return false;
    reader.file = path;
    const char *obstacle = exists ? config_obstacle(&status, reader_id) : strerror(errno);
    FILE *file = obstacle || !exists ? NULL : fopen(path, "re");
    if (!file) {
        settings_complain(&reader, "the file is ignored: %s",
                          obstacle ? obstacle : strerror(errno));
        return false;
    }
    config_read(reader, text, fread(text, 1, (size_t)status.st_size, file), applies);
    fclose(file);
    return true;
}

static char *read_files(struct settings_reader reader, config_filter *applies)
{
    struct config_files files;
    uid_t user = geteuid();
    char *paths = text_format("%s", "");
    config_locate(&files);
    if (read_file(reader, applies, files.system, NULL, false))
        text_append(&paths, "%s\n", files.system);
    if (files.user &&
        read_file(reader, applies, files.user, files.chosen ? NULL : &user, files.chosen))
        text_append(&paths, "%s\n", files.user);
    return paths;
}

char *configuration_read(struct settings_reader reader, config_filter *applies)
{
    char *paths = read_files(reader, applies);
    settings_read(&reader, getenv("MARKUS_OPTIONS"));
    return paths;
}

static struct {
    const struct option_info *option;
    const char *path, *executable;
    uint64_t value;
    char text[OPTION_TEXT_BYTES];
} sought;

static bool note_value(const struct option_info *option, const char *value, size_t length)
{
    if (option != sought.option)
        return false;
    snprintf(sought.text, sizeof sought.text, "%.*s", (int)length, value);
    return option_parse(option, value, length, &sought.value);
}

static bool is_executable(const char *path)
{
    struct stat named, own;
    return stat(path, &named) == 0 && stat(sought.executable, &own) == 0 &&
           named.st_dev == own.st_dev && named.st_ino == own.st_ino;
}

static bool section_applies(const char *pattern)
{
    return config_names(pattern, sought.path, is_executable);
}

static struct settings_reader seek(enum option_id id, const char *path, const char *executable)
{
    sought.option = &option_table[id];
    sought.path = path;
    sought.executable = executable;
    note_value(sought.option, sought.option->fallback, strlen(sought.option->fallback));
    return (struct settings_reader){.set = note_value}; /* the library will name any mistake */
}

uint64_t configuration_value(enum option_id id, const char *path, const char *executable)
{
    free(configuration_read(seek(id, path, executable), section_applies));
    return sought.value;
}

bool configuration_excludes(const char *path, const char *system_root, const char *options)
{
    struct settings_reader reader = seek(OPT_exclude, path, path);
    SCOPED char *file = system_root ? text_format("%s" CONFIG_SYSTEM_FILE, system_root) : NULL;
    if (file)
        read_file(reader, section_applies, file, NULL, false);
    else
        free(read_files(reader, section_applies));
    settings_read(&reader, options);
    return config_excludes(sought.text, path, is_executable) == CONFIG_EXCLUDED;
}

static char *headings;

static bool note_heading(const char *pattern)
{
    text_append(&headings, "%s\n", pattern);
    return false;
}

char *configuration_headings(void)
{
    headings = text_format("%s", "");
    free(read_files((struct settings_reader){0}, note_heading));
    return headings;
}
