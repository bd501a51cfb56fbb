#include "config_file.h"

#include "spelling.h"
#include "text.h"

#include <stdlib.h>
#include <string.h>

#define FILE_NAME "markus.conf"
#define BLANKS " \t"
#define LIST_SEPARATORS ",;:"
#define FORMAT "1"

/* What packagers add to the name by which people know a program. */
static const char *const packaging_suffixes[] = {"-esr",    "-bin",  ".bin",    ".real",
                                                 "-stable", "-beta", "-nightly"};

/* What other programs' files call the section that applies to all. */
static const char *const headings_for_all[] = {"global", "general", "default", "defaults",
                                               "common", "all",     "markus"};

/* Not snprintf, whose pages a small program would otherwise never touch. */
static const char *join(char room[static CONFIG_PATH_BYTES], const char *folder, const char *rest)
{
    if (!folder || folder[0] != '/' || strlen(folder) + strlen(rest) >= CONFIG_PATH_BYTES)
        return NULL;
    memcpy(mempcpy(room, folder, strlen(folder)), rest, strlen(rest) + 1);
    return room;
}

void config_locate(struct config_files *files)
{
    const char *chosen = secure_getenv("MARKUS_CONFIG");
    files->chosen = chosen;
    files->system = chosen ? NULL : CONFIG_SYSTEM_FILE;
    if (chosen)
        files->user = *chosen ? chosen : NULL;
    else if (!(files->user = join(files->room, secure_getenv("XDG_CONFIG_HOME"), "/" FILE_NAME)))
        files->user = join(files->room, secure_getenv("HOME"), "/.config/" FILE_NAME);
}

const char *config_obstacle(const struct stat *status, const uid_t *reader_id)
{
    if (S_ISCHR(status->st_mode)) /* /dev/null, which has no size, and so reads as empty */
        return NULL;
    if (!S_ISREG(status->st_mode))
        return "it is not a regular file";
    if (status->st_mode & S_IWOTH)
        return "anybody may write to it";
    if (reader_id && status->st_uid != *reader_id && status->st_uid != 0)
        return "it belongs to another user";
    return status->st_size > CONFIG_MOST_BYTES ? "it is larger than 32 KiB" : NULL;
}

bool config_matches(const char *pattern, const char *name)
{
    const char *after_star = NULL, *retry = NULL;
    while (*name) {
        if (*pattern == '*') {
            after_star = ++pattern;
            retry = name;
        } else if (spelling_fold(*pattern) == spelling_fold(*name)) {
            pattern++, name++;
        } else if (after_star) {
            pattern = after_star;
            name = ++retry;
        } else {
            return false;
        }
    }
    return !pattern[strspn(pattern, "*")];
}

/* The length of a file name without a packager's suffix. */
static size_t stem_length(const char *name)
{
    for (size_t i = 0; i < sizeof packaging_suffixes / sizeof *packaging_suffixes; i++)
        if (*name && text_ends_with(name + 1, packaging_suffixes[i]))
            return strlen(name) - strlen(packaging_suffixes[i]);
    return strlen(name);
}

bool config_names(const char *pattern, const char *path, config_filter *is_program)
{
    if (strchr(pattern, '/'))
        return config_matches(pattern, path) ||
               (pattern[0] == '/' && !strchr(pattern, '*') && is_program && is_program(pattern));
    const char *name = path_name(path);
    size_t stem = stem_length(name), same = 0;
    while (same < stem && spelling_fold(pattern[same]) == spelling_fold(name[same]))
        same++;
    return (same == stem && !pattern[same]) || config_matches(pattern, name);
}

char *config_next_name(char **list)
{
    char *name = *list + strspn(*list, "[]" LIST_SEPARATORS BLANKS);
    if (!*name)
        return NULL;
    bool quoted = *name == '"' || *name == '\'';
    const char quote[] = {*name, '\0'};
    name += quoted;
    *list = name + strcspn(name, quoted ? quote : "]" LIST_SEPARATORS BLANKS);
    if (**list)
        *(*list)++ = '\0';
    return name;
}

static enum config_exclusion weigh_item(const char *item, const char *path,
                                        config_filter *is_program)
{
    if (!*item || !config_names(item, path, is_program))
        return CONFIG_INCLUDED;
    bool exact = strpbrk(item, "/*") || strncmp(item, path_name(path), strlen(item)) == 0;
    return exact ? CONFIG_EXCLUDED : CONFIG_NEARLY_EXCLUDED;
}

enum config_exclusion config_excludes(const char *list, const char *path, config_filter *is_program)
{
    enum config_exclusion most = CONFIG_INCLUDED;
    /* A space may part two names or belong to one, so the list is read in both ways. */
    for (int by_word = 0; by_word < 2; by_word++) {
        char copy[OPTION_TEXT_BYTES] = "", *rest = copy, *item;
        memcpy(copy, list, strnlen(list, sizeof copy - 1));
        while ((item = by_word ? config_next_name(&rest) : strsep(&rest, LIST_SEPARATORS))) {
            enum config_exclusion found = weigh_item(text_trim(item), path, is_program);
            most = found > most ? found : most;
        }
    }
    return most;
}

static bool has_several_words(const char *text)
{
    text += strspn(text, BLANKS);
    for (const char *gap; (gap = strpbrk(text, BLANKS));) {
        text = gap + strspn(gap, BLANKS);
        if (*text && !strchr(LIST_SEPARATORS, gap[-1]) && !strchr(LIST_SEPARATORS, *text))
            return true;
    }
    return false;
}

/* A semicolon also parts settings, and the names of a list, so what follows it decides. */
static bool starts_remark(char *text, bool in_list)
{
    char *end = text + strcspn(text, ";#"), ending = *end;
    *end = '\0';
    bool remark = !settings_are_meant(text) && (!in_list || has_several_words(text));
    *end = ending;
    return remark;
}

static bool starts_comment(char *at, bool in_list)
{
    bool after_blank = strchr(BLANKS, at[-1]);
    if (*at == ';')
        return (after_blank || strchr(BLANKS, at[1])) && starts_remark(at + 1, in_list);
    return after_blank && (*at == '#' || (at[0] == '/' && at[1] == '/' && strchr(BLANKS, at[2])));
}

static char *without_comment(char *line)
{
    char quote = '\0';
    line = text_trim(line);
    if (*line == '#' || *line == ';')
        *line = '\0';
    bool in_list = config_matches("*exclude*", line);
    const char *heading_end = *line == '[' ? strchr(line, ']') : NULL;
    for (char *at = line; *at; at++) {
        if (*at == quote) {
            quote = '\0';
        } else if (!quote && (*at == '"' || *at == '\'') && strchr(at + 1, *at)) {
            quote = *at;
        } else if (!quote && at > (heading_end ? heading_end : line) &&
                   starts_comment(at, in_list)) {
            *at = '\0';
            break;
        }
    }
    return text_trim(line);
}

static bool is_for_all(const char *heading)
{
    for (size_t i = 0; i < sizeof headings_for_all / sizeof *headings_for_all; i++)
        if (config_matches(headings_for_all[i], heading))
            return true;
    return false;
}

/* Reads "[name, name]", and leaves *line after it. Returns whether the section applies. */
static bool read_heading(struct settings_reader *reader, char **line, config_filter *applies)
{
    char *names = *line + 1, *closing = strchr(names, ']');
    if (!closing) {
        settings_complain(reader, "the section is ignored: its heading lacks a ']'");
        return false;
    }
    *closing = '\0';
    *line = closing + 1;
    bool any = false, found = false;
    for (const char *name; (name = config_next_name(&names)); any = true)
        found |= applies(is_for_all(name) ? "*" : name);
    if (!any)
        settings_complain(reader, "the section is ignored: its heading names no program");
    return found;
}

/* The value of a line "format = N", or NULL. */
static const char *format_named_by(const char *line)
{
    if (!config_matches("format*=*", line))
        return NULL;
    line += strlen("format");
    return line + strspn(line, "=" BLANKS);
}

void config_read(struct settings_reader reader, char *text, size_t length, config_filter *applies)
{
    text[length] = '\0';
    if (strlen(text) < length) {
        settings_complain(&reader, "the file is ignored: it must be saved as UTF-8");
        return;
    }
    text_blank_out_invisibles(text);

    bool reading = true;
    for (char *line; reader.mistakes < SETTINGS_MOST_MISTAKES && (line = text_take_line(&text));) {
        reader.line++;
        line = without_comment(line);
        const char *format = format_named_by(line);
        if (format && strcmp(format, FORMAT) != 0) {
            settings_complain(&reader, "the rest is ignored: this markus reads format " FORMAT);
            return;
        }
        if (*line == '[')
            reading = read_heading(&reader, &line, applies);
        if (reading && !format)
            settings_read(&reader, line);
    }
}
