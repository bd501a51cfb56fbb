#include "format/protections.h"

#include <string.h>

const struct protection_info protection_table[PROTECTION_COUNT] = {
#define PROTECTION(name, summary) {#name, summary},
#include "format/protections.def"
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

char *protections_text(unsigned protections, char text[PROTECTIONS_TEXT_BYTES])
{
    char *end = text;
    *end = '\0';
    for (unsigned each = 0; each < PROTECTION_COUNT; each++)
        if (protections >> each & 1)
            end = stpcpy(stpcpy(end, end == text ? "" : ","), protection_table[each].name);
    return text;
}
