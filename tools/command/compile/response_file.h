/* A compiler's response files: @FILE stands for the arguments that FILE holds. */
#ifndef MARKUS_COMMAND_RESPONSE_FILE_H
#define MARKUS_COMMAND_RESPONSE_FILE_H

#include <stdbool.h>
#include <stddef.h>

#include "common/support.h"

struct words {
    char **list;
    size_t count;
};

void words_add(struct words *words, const char *word);

void words_add_all(struct words *words, char *const *list, size_t count);

#define WORDS_ADD(words, ...)                                          \
    words_add_all(words, (char *const *)(const char *[]){__VA_ARGS__}, \
                  COUNT_OF(((const char *[]){__VA_ARGS__})))

/* Appends `argument` or, for an @FILE that can be read, what it stands for. Returns whether it was
 * such a file. */
bool words_add_expanded(struct words *words, const char *argument);

/* Replaces the words with one @FILE, which programs that this one starts can read. */
void words_pack(struct words *words);

#endif
