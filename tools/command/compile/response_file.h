/* A compiler's response files: @FILE stands for the arguments that FILE holds. */
#ifndef MARKUS_COMMAND_RESPONSE_FILE_H
#define MARKUS_COMMAND_RESPONSE_FILE_H

#include <stdbool.h>
#include <stddef.h>

struct words {
    char **list;
    size_t count;
};

void words_add(struct words *words, const char *word);

/* Appends `argument` or, for an @FILE that can be read, what it stands for. Returns whether the
 * compiler could read the same again, which it cannot from a pipe. */
bool words_add_expanded(struct words *words, const char *argument);

#endif
