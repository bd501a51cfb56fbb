/* Finds the word that was meant. Nothing here allocates. */
#ifndef MARKUS_FORMAT_SPELLING_H
#define MARKUS_FORMAT_SPELLING_H

#include <stddef.h>

/* Give `typed` and `length`, and offer each known word to guess_consider. */
struct guess {
    const char *typed;
    size_t length;
    const char *best; /* NULL while no word is near enough */
    size_t distance;
};

void guess_consider(struct guess *guess, const char *word);

/* Letter case does not count, and '-' is '_'. Not tolower: the locale must not matter. */
static inline int spelling_fold(char letter)
{
    if (letter >= 'A' && letter <= 'Z')
        return letter - 'A' + 'a';
    return letter == '-' ? '_' : letter;
}

#endif
