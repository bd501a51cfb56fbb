#include "response_file.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "support.h"

enum { MOST_NESTING = 32 };

void words_add(struct words *words, const char *word)
{
    *ARRAY_APPEND(words->list, words->count) = (char *)word;
}

/* Takes the next word off `*text`, and unquotes it in place as clang does. NULL at the end. */
static char *next_word(char **text)
{
    static const char spaces[] = " \t\r\n";
    char *word = *text + strspn(*text, spaces), *from = word, *to = word, quote = 0;
    if (!*word)
        return NULL;
    for (; *from && (quote || !strchr(spaces, *from)); from++) {
        if (*from == '\\' && from[1])
            *to++ = *++from;
        else if (*from == quote)
            quote = 0;
        else if (!quote && (*from == '"' || *from == '\''))
            quote = *from;
        else
            *to++ = *from;
    }
    *text = *from ? from + 1 : from;
    *to = '\0';
    return word;
}

static bool expand(struct words *words, const char *argument, int nesting)
{
    FILE *file = argument[0] == '@' ? fopen(argument + 1, "re") : NULL;
    struct stat status;
    if (!file || fstat(fileno(file), &status) != 0 || S_ISDIR(status.st_mode)) {
        if (file)
            fclose(file);
        words_add(words, argument);
        return true;
    }
    if (nesting == MOST_NESTING)
        fail("the response file %s includes itself", argument + 1);

    char *text = NULL;
    size_t capacity = 0;
    bool repeatable = S_ISREG(status.st_mode);
    if (getdelim(&text, &capacity, '\0', file) > 0) {
        static const char byte_order_mark[] = "\xef\xbb\xbf";
        char *rest = text + (text_starts_with(text, byte_order_mark) ? strlen(byte_order_mark) : 0);
        for (char *word; (word = next_word(&rest));)
            if (*word)
                repeatable &= expand(words, text_format("%s", word), nesting + 1);
    }
    free(text);
    fclose(file);
    return repeatable;
}

bool words_add_expanded(struct words *words, const char *argument)
{
    return expand(words, argument, 0);
}
