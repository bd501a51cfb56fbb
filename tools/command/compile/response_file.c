#include "response_file.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>

#include "common/support.h"
#include "common/wrappers.h"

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

static bool expand(struct words *words, const char *argument, int nesting)
{
    static const char byte_order_mark[] = "\xef\xbb\xbf";
    char *text = argument[0] == '@' ? file_read(argument + 1) : NULL;
    if (!text) {
        words_add(words, argument);
        return false;
    }
    if (nesting == MOST_NESTING)
        fail("the response file %s includes itself", argument + 1);
    text += text_starts_with(text, byte_order_mark) ? strlen(byte_order_mark) : 0;
    for (char *word; (word = word_take(&text, '\0'));) /* clang has no literal quotes */
        if (*word)
            expand(words, word, nesting + 1);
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
