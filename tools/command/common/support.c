#include "support.h"

#include <ctype.h>
#include <errno.h>
#include <glob.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "format/spelling.h"
#include "markus.h"

int failure_status = 2;

void free_at(void *variable)
{
    free(*(void **)variable);
}

__attribute__((format(printf, 1, 0))) static char *text_vformat(const char *format, va_list values)
{
    char *text;
    if (vasprintf(&text, format, values) < 0) {
        fputs("markus: out of memory\n", stderr);
        exit(failure_status);
    }
    return text;
}

/* The new string that a function's own format and further arguments make. */
#define FORMATTED(format)                               \
    ({                                                  \
        va_list values;                                 \
        va_start(values, format);                       \
        char *formatted = text_vformat(format, values); \
        va_end(values);                                 \
        formatted;                                      \
    })

char *text_format(const char *format, ...)
{
    return FORMATTED(format);
}

void text_append(char **text, const char *format, ...)
{
    SCOPED char *tail = FORMATTED(format);
    char *whole = text_format("%s%s", *text ? *text : "", tail);
    free(*text);
    *text = whole;
}

char *text_for_shell(const char *text)
{
    bool plain = *text;
    SCOPED char *quoted = text_format("'");
    for (const char *at = text; *at; at++) {
        plain &= isalnum((unsigned char)*at) || strchr("/._-+@:=,", *at);
        text_append(&quoted, *at == '\'' ? "'\\%c'" : "%c", *at);
    }
    return plain ? text_format("%s", text) : text_format("%s'", quoted);
}

void warning(const char *format, ...)
{
    SCOPED char *text = FORMATTED(format);
    fprintf(stderr, "markus: warning: %s\n", text);
}

void fail(const char *format, ...)
{
    fprintf(stderr, "markus: %s\n", FORMATTED(format));
    exit(failure_status);
}

void finish(int status)
{
    if (fflush(stdout) != 0 || ferror(stdout))
        fail("cannot write to standard output: %s", strerror(errno));
    exit(status);
}

FILE *text_stream(char **text, size_t *size)
{
    static size_t unwanted;
    return needed(open_memstream(text, size ? size : &unwanted));
}

void text_stream_close(FILE *stream)
{
    if (fclose(stream) != 0)
        fail("out of memory");
}

char *stream_read(FILE *file, size_t *size)
{
    if (!file)
        return NULL;
    char *text, piece[BUFSIZ];
    FILE *copy = text_stream(&text, size);
    for (size_t got; (got = fread(piece, 1, sizeof piece, file));)
        if (fwrite(piece, 1, got, copy) != got || (!size && memchr(piece, '\0', got)))
            break;
    int cause = ferror(file) ? errno : 0;
    fclose(file);
    text_stream_close(copy);
    if (cause)
        free(text);
    errno = cause;
    return cause ? NULL : text;
}

char *file_read(const char *path)
{
    return stream_read(fopen(path, "re"), NULL);
}

char *file_read_at(const char *format, ...)
{
    SCOPED char *path = FORMATTED(format);
    return file_read(path);
}

char **folder_list(const char *folder, const char *pattern)
{
    static char *none[] = {NULL};
    char *literal = text_format("%s", "");
    for (; *folder; folder++)
        text_append(&literal, "%s%c", strchr("*?[\\", *folder) ? "\\" : "", *folder);
    glob_t found = {0};
    return glob(text_format("%s/%s", literal, pattern), 0, NULL, &found) ? none : found.gl_pathv;
}

char *link_read_at(const char *format, ...)
{
    SCOPED char *path = FORMATTED(format);
    char target[PATH_MAX];
    ssize_t length = readlink(path, target, sizeof target);
    return text_format("%.*s", length < 0 ? 0 : (int)length, target);
}

char *path_resolve(const char *path)
{
    return path ? realpath(path, NULL) : NULL;
}

void *needed(void *memory)
{
    if (!memory)
        fail("out of memory");
    return memory;
}

void *array_extend(void *array, size_t count, size_t element_size)
{
    /* The capacity need not be stored: it is the next power of two. */
    if ((count & (count - 1)) == 0)
        array = needed(reallocarray(array, count ? 2 * count : 1, element_size));
    memset((char *)array + count * element_size, 0, element_size);
    return array;
}

/* The flags that a command has are those that its help lists. */
static const char *nearest_flag(const char *flag, void (*print_help)(void))
{
    static char *help;
    FILE *real = stdout;
    stdout = text_stream(&help, NULL);
    print_help();
    text_stream_close(stdout);
    stdout = real;

    flag += strspn(flag, "-");
    struct guess guess = {.typed = flag, .length = strcspn(flag, "=")};
    for (char *name = help; (name = strstr(name, "\n  --"));) {
        name += strlen("\n  --");
        guess_consider(&guess, strndup(name, strcspn(name, "=[, \n")));
    }
    return guess.best;
}

void flag_fallback(const char *flag, const char *command, void (*print_help)(void))
{
    const char *meant = flag[0] == '-' ? nearest_flag(flag, print_help) : NULL;
    if (strcmp(flag, "--help") == 0 || strcmp(flag, "-h") == 0)
        print_help();
    else if (strcmp(flag, "--version") == 0)
        puts("markus " MARKUS_VERSION);
    else if (meant)
        fail("unknown option '%s'; did you mean --%s?", flag, meant);
    else
        fail("unknown %s '%s'; see '%s --help'", flag[0] == '-' ? "option" : "argument", flag,
             command);
    finish(0);
}

const char *flag_value(char ***arguments, const char *flag)
{
    if (!text_starts_with(**arguments, flag))
        return NULL;
    const char *rest = **arguments + strlen(flag);
    if (*rest)
        return *rest == '=' ? rest + 1 : NULL;
    if (!(*arguments)[1])
        fail("%s needs a value", flag);
    return *++*arguments;
}

long number_or_fail(const char *text, long most, const char *what)
{
    char *end;
    errno = 0;
    long number = strtol(text, &end, 10);
    if (!isdigit((unsigned char)text[0]) || *end || errno || number > most)
        fail("'%s' is not %s", text, what);
    return number;
}

uint64_t monotonic_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
}
