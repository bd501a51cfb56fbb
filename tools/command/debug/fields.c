#include "fields.h"

#include <ctype.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>

static bool parse_number(const char *text, int base, uint64_t *number)
{
    if (!text || !isxdigit((unsigned char)text[0]))
        return false;
    char *end;
    errno = 0;
    *number = strtoull(text, &end, base);
    return !*end && !errno;
}

bool take_number(char **rest, int base, uint64_t *number)
{
    return parse_number(strsep(rest, " "), base, number);
}

bool take_kind(char **rest, enum holder_kind *kind)
{
    const char *word = strsep(rest, " ");
    for (*kind = 0; word && *kind <= HOLDER_MAPPING; (*kind)++)
        if (strcmp(word, holder_kind_name(*kind)) == 0)
            return true;
    return false;
}

bool take_frames(char **rest, uint64_t *frames, uint32_t most, uint32_t *depth)
{
    char *list = strsep(rest, " ");
    uint32_t count = 0;
    if (!list)
        return false;
    for (; list && strcmp(list, "-") != 0 && count < most; count++)
        if (!parse_number(strsep(&list, ","), HEXADECIMAL, &frames[count]))
            return false;
    if (depth)
        *depth = count;
    return true;
}

bool is_plain_word(const char *word)
{
    return !word[strspn(word, "abcdefghijklmnopqrstuvwxyz_-")];
}
