#include "config_file.h"

#include "spelling.h"

#include <stdlib.h>
#include <string.h>

#define FILE_NAME "markus.conf"
#define BLANKS " \t"
#define FORMAT "1"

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
    files->system = chosen ? NULL : "/etc/" FILE_NAME;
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

bool config_names(const char *pattern, const char *path, config_filter *is_program)
{
    const char *slash = strrchr(path, '/');
    if (!strchr(pattern, '/'))
        return config_matches(pattern, slash ? slash + 1 : path);
    return config_matches(pattern, path) ||
           (pattern[0] == '/' && !strchr(pattern, '*') && is_program(pattern));
}

static char *trim(char *text)
{
    text += strspn(text, BLANKS);
    for (char *end = strchr(text, '\0'); end > text && strchr(BLANKS, end[-1]);)
        *--end = '\0';
    return text;
}

/* A line that is copied from a web page may bring no-break spaces, and a file a byte-order mark. */
static void blank_out(char *text, const char *letter)
{
    while ((text = strstr(text, letter)))
        memset(text, ' ', strlen(letter));
}

static char *without_comment(char *line)
{
    char quote = '\0';
    line = trim(line);
    for (char *at = line; *at; at++) {
        if (*at == quote) {
            quote = '\0';
        } else if (!quote && (*at == '"' || *at == '\'') && strchr(at + 1, *at)) {
            quote = *at;
        } else if (!quote && (at == line ? strchr("#;", *at) != NULL
                                         : *at == '#' && strchr(BLANKS, at[-1]))) {
            *at = '\0';
            break;
        }
    }
    return trim(line);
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
    while (*(names += strspn(names, ",;:" BLANKS))) {
        bool quoted = *names == '"' || *names == '\'';
        const char quote[] = {*names, '\0'};
        char *name = names + quoted;
        names = name + strcspn(name, quoted ? quote : ",;:" BLANKS);
        if (*names)
            *names++ = '\0';
        any = true;
        found |= applies(name);
    }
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
    blank_out(text, "\xef\xbb\xbf");
    blank_out(text, "\xc2\xa0");

    bool reading = true;
    for (reader.line = 1; *text && reader.mistakes < SETTINGS_MOST_MISTAKES; reader.line++) {
        char *line = text, *end = text + strcspn(text, "\r\n");
        text = end + (end[0] == '\r' && end[1] == '\n' ? 2 : *end != '\0');
        *end = '\0';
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
