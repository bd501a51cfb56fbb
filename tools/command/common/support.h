/* What every part of the command needs: messages, memory that is never NULL, and arguments. */
#ifndef MARKUS_COMMAND_SUPPORT_H
#define MARKUS_COMMAND_SUPPORT_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>

#include "format/text.h"

#define PRINTF_LIKE __attribute__((format(printf, 1, 2)))
#define COMPARE(a, b) (((a) > (b)) - ((a) < (b)))
#define COUNT_OF(array) (sizeof(array) / sizeof *(array))

/* For a variable that holds a new string or array, or NULL: frees that at the end of its scope. */
#define SCOPED __attribute__((cleanup(free_at)))
void free_at(void *variable);

/* The exit status of fail(). */
extern int failure_status;

PRINTF_LIKE void warning(const char *format, ...);
PRINTF_LIKE _Noreturn void fail(const char *format, ...);

/* Exits with `status`, unless standard output could not be written. */
_Noreturn void finish(int status);

/* Returns a new string. */
PRINTF_LIKE char *text_format(const char *format, ...);
/* Lengthens *text, which is NULL or a new string. */
__attribute__((format(printf, 2, 3))) void text_append(char **text, const char *format, ...);

/* A new string that a shell would read as the one word `text`. */
char *text_for_shell(const char *text);

/* Collects what is written in a new string, which is whole once the stream is closed. `size` may be
 * NULL. */
FILE *text_stream(char **text, size_t *size);
void text_stream_close(FILE *stream);

/* A file's text up to any NUL, as a new string; or NULL, with errno set. */
char *file_read(const char *path);
PRINTF_LIKE char *file_read_at(const char *format, ...);

/* The same for a stream, which may be NULL, and is closed. With `size`, it reads past a NUL. */
char *stream_read(FILE *file, size_t *size);

/* The paths that match `pattern` inside `folder`, which is taken literally. Ends with NULL. */
char **folder_list(const char *folder, const char *pattern);

/* Where a link leads, as a new string, which is empty if that cannot be read. */
PRINTF_LIKE char *link_read_at(const char *format, ...);

/* As realpath, but it gives NULL for NULL. */
char *path_resolve(const char *path);

/* Fails for NULL. */
void *needed(void *memory);

/* Returns `array`, which has `count` elements and was built by this function alone (or is NULL),
 * with room for a further one, which is zeroed. */
void *array_extend(void *array, size_t count, size_t element_size);

/* Appends a zeroed element, and yields its address. */
#define ARRAY_APPEND(array, count) \
    ((array) = array_extend((array), (count), sizeof *(array)), &(array)[(count)++])

/* Answers --help and --version, and rejects any other flag, which `command` has not understood. */
_Noreturn void flag_fallback(const char *flag, const char *command, void (*print_help)(void));

/* If **arguments is `flag`, returns its value, given after "=" or as the next argument, and leaves
 * *arguments on the last argument used. Otherwise NULL. */
const char *flag_value(char ***arguments, const char *flag);

/* Reads a decimal number that is no more than `most`, or fails, naming `what`. */
long number_or_fail(const char *text, long most, const char *what);

uint64_t monotonic_ns(void);

#endif
