#include "response_file.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "common/support.h"

enum { MOST_NESTING = 32 };

void words_add(struct words *words, const char *word)
{
    *ARRAY_APPEND(words->list, words->count) = (char *)word;
}

void words_add_all(struct words *words, char *const *list, size_t count)
{
    for (size_t i = 0; i < count; i++)
        words_add(words, list[i]);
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
        return false;
    }
    if (nesting == MOST_NESTING)
        fail("the response file %s includes itself", argument + 1);

    char *text = NULL;
    size_t capacity = 0;
    if (getdelim(&text, &capacity, '\0', file) > 0) {
        static const char byte_order_mark[] = "\xef\xbb\xbf";
        char *rest = text + (text_starts_with(text, byte_order_mark) ? strlen(byte_order_mark) : 0);
        for (char *word; (word = next_word(&rest));)
            if (*word)
                expand(words, text_format("%s", word), nesting + 1);
    }
    free(text);
    fclose(file);
    return true;
}

bool words_add_expanded(struct words *words, const char *argument)
{
    return expand(words, argument, 0);
}

void words_pack(struct words *words)
{
    FILE *file = fdopen(memfd_create("arguments", 0), "w");
    for (size_t i = 0; file && i < words->count; i++) {
        fputc('"', file);
        for (const char *letter = words->list[i]; *letter; letter++) {
            if (*letter == '"' || *letter == '\\')
                fputc('\\', file);
            fputc(*letter, file);
        }
        fputs("\"\n", file);
    }
    if (!file || fflush(file) != 0)
        fail("cannot pass the response files on: %s", strerror(errno));
    *words = (struct words){0};
    words_add(words, text_format("@/proc/self/fd/%d", fileno(file)));
}
