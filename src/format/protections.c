#include "protections.h"

#include <string.h>
#include <strings.h>

const struct protection_info protection_table[PROTECTION_COUNT] = {
#define PROTECTION(name, summary) {#name, summary},
#include "protections.def"
#undef PROTECTION
};

unsigned protections_in_notes(const void *notes, size_t size)
{
    static const struct protection_note wanted = PROTECTION_NOTE(0);
    unsigned found = 0;
    for (size_t at = 0; at + sizeof wanted <= size; at += sizeof(uint32_t)) {
        struct protection_note note;
        memcpy(&note, (const char *)notes + at, sizeof note);
        if (note.type == wanted.type &&
            !memcmp(&note, &wanted, offsetof(struct protection_note, protections)))
            found |= note.protections;
    }
    return found;
}

static bool is_word(const char *text, size_t length, const char *word)
{
    return strlen(word) == length && strncasecmp(text, word, length) == 0;
}

struct protections_read protections_parse(const char *list, size_t list_length)
{
    unsigned found = 0;
    for (size_t length; list_length; list += length, list_length -= length) {
        for (length = 0; length < list_length && !strchr(",;:+ \t\r\n\"'", list[length]);)
            length++;
        if (!length) {
            length = 1;
            continue;
        }
        unsigned named = is_word(list, length, "all") ? ALL_PROTECTIONS : 0;
        for (unsigned each = 0; each < PROTECTION_COUNT; each++)
            named |= (unsigned)is_word(list, length, protection_table[each].name) << each;
        if (!named)
            return (struct protections_read){0, list, (int)length};
        found |= named;
    }
    return (struct protections_read){found, NULL, 0};
}

char *protections_text(unsigned protections, char text[PROTECTIONS_TEXT_BYTES])
{
    char *end = text;
    *end = '\0';
    for (unsigned each = 0; each < PROTECTION_COUNT; each++)
        if (protections >> each & 1)
            end = stpcpy(stpcpy(end, end == text ? "" : ","), protection_table[each].name);
    return text;
}
