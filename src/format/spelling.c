#include "spelling.h"

#include <stdbool.h>
#include <stdint.h>
#include <string.h>
#include <sys/param.h>

enum { LONGEST_WORD = 32, SHORTEST_STEM = 4 };

static bool same(char a, char b)
{
    return spelling_fold(a) == spelling_fold(b);
}

/* How many letters must be added, dropped, changed, or swapped with a neighbour. */
static size_t distance(const char *a, size_t a_length, const char *b, size_t b_length)
{
    unsigned char steps[LONGEST_WORD + 1][LONGEST_WORD + 1];
    for (size_t i = 0; i <= a_length; i++)
        for (size_t j = 0; j <= b_length; j++) {
            size_t least = i + j;
            if (i && j)
                least = MIN(MIN(steps[i - 1][j], steps[i][j - 1]) + 1,
                            steps[i - 1][j - 1] + !same(a[i - 1], b[j - 1]));
            if (i > 1 && j > 1 && same(a[i - 1], b[j - 2]) && same(a[i - 2], b[j - 1]))
                least = MIN(least, steps[i - 2][j - 2] + 1);
            steps[i][j] = (unsigned char)least;
        }
    return steps[a_length][b_length];
}

/* One bit for each letter that occurs; other characters share theirs. */
static uint32_t letters_of(const char *text, size_t length)
{
    uint32_t letters = 0;
    for (size_t i = 0; i < length; i++)
        letters |= 1U << (text[i] == '-' ? '_' : (unsigned char)text[i]) % 32;
    return letters;
}

void guess_consider(struct guess *guess, const char *word)
{
    size_t length = strlen(word), allowed = (guess->length + 1) / 3;
    if (length > LONGEST_WORD || guess->length > LONGEST_WORD || guess->length > length + allowed)
        return;
    /* Each letter that the word lacks costs a step, which rules most words out cheaply. */
    uint32_t strange = letters_of(guess->typed, guess->length) & ~letters_of(word, length);
    if ((size_t)__builtin_popcount(strange) > allowed)
        return;
    size_t stem = 0;
    while (stem < MIN(length, guess->length) && same(word[stem], guess->typed[stem]))
        stem++;
    bool is_abbreviation = stem == guess->length && stem >= SHORTEST_STEM;
    if (!is_abbreviation && length > guess->length + allowed)
        return;
    size_t apart = distance(guess->typed, guess->length, word, length);
    if ((apart <= allowed || is_abbreviation) && (!guess->best || apart < guess->distance)) {
        guess->best = word;
        guess->distance = apart;
    }
}
