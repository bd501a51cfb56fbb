/* Sees through what only starts another program: env, nice, "sh -c" and shell scripts. This reads
 * the common forms, and is no shell. A command is a list of words that ends with NULL. Nothing here
 * is ever freed. */
#ifndef MARKUS_COMMAND_WRAPPERS_H
#define MARKUS_COMMAND_WRAPPERS_H

#include <stdbool.h>

/* Splits at blanks, and takes quotes and backslashes away. */
char **words_of(const char *text);

/* Takes the next such word off *text, in place; NULL at the end. Within `literal_quote`, a
 * backslash stands for itself. */
char *word_take(char **text, char literal_quote);

bool words_have(char *const *words, const char *word);

/* Whether the last part of `path` matches one of `names`: patterns with '|' between them. */
bool is_called(const char *path, const char *names);

/* Such as a shell or Python, whose name says nothing of what it runs. */
bool is_interpreter(const char *path);

/* So many wrappers are followed, one behind the other. */
enum { WRAPPERS_MOST = 6 };

struct wrapping {
    char **command;     /* what the wrapper starts; NULL if that cannot be told, or it is none */
    bool drops_preload; /* it clears or replaces LD_PRELOAD */
};

/* `file` is where the command's program is, or NULL. */
struct wrapping wrapper_open(char **command, const char *file);

#endif
