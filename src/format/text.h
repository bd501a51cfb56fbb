/* Strings, for the library and the command alike. Nothing here allocates or minds the locale. */
#ifndef MARKUS_FORMAT_TEXT_H
#define MARKUS_FORMAT_TEXT_H

#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

static inline bool text_starts_with(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

static inline bool text_ends_with(const char *text, const char *suffix)
{
    size_t length = strlen(text), wanted = strlen(suffix);
    return length >= wanted && strcmp(text + length - wanted, suffix) == 0;
}

/* The number that follows `label`, as in the files of /proc; or 0. */
static inline size_t text_number_after(const char *text, const char *label, int base)
{
    const char *found = strstr(text, label);
    return found ? strtoul(found + strlen(label), NULL, base) : 0;
}

/* The part of `path` after its last slash. */
static inline const char *path_name(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

/* Replaces control characters with '?', so that another program's text cannot forge a line. */
static inline char *text_make_printable(char *text)
{
    for (char *letter = text; *letter; letter++)
        if ((unsigned char)*letter < ' ' || *letter == '\x7f')
            *letter = '?';
    return text;
}

static inline char *text_trim_end(char *text, const char *letters)
{
    for (char *end = strchr(text, '\0'); end > text && strchr(letters, end[-1]);)
        *--end = '\0';
    return text;
}

static inline char *text_trim(char *text)
{
    return text_trim_end(text + strspn(text, " \t"), " \t");
}

/* A line that is copied from a web page may bring no-break spaces, and a file a byte-order mark. */
static inline void text_blank_out_invisibles(char *text)
{
    static const char *const letters[] = {"\xc2\xa0", "\xef\xbb\xbf"};
    for (size_t i = 0; i < sizeof letters / sizeof *letters; i++)
        for (char *at = text; (at = strstr(at, letters[i]));)
            memset(at, ' ', strlen(letters[i]));
}

/* Cuts the next line off *rest, whichever system's line ends it has. NULL at the end. */
static inline char *text_take_line(char **rest)
{
    char *line = *rest, *end = line + strcspn(line, "\r\n");
    if (!*line)
        return NULL;
    *rest = end + (end[0] == '\r' && end[1] == '\n' ? 2 : *end != '\0');
    *end = '\0';
    return line;
}

#endif
