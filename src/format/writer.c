#include "format/writer.h"

#include <stdarg.h>
#include <stdio.h>

void writer_put(struct writer *out, const char *format, ...)
{
    va_list values;
    va_start(values, format);
    size_t room = out->size - out->used;
    size_t length = (size_t)vsnprintf(out->text + out->used, room, format, values);
    va_end(values);
    out->full |= length >= room;
    out->used += length < room ? length : room - 1;
}

void writer_put_plain(struct writer *out, const char *text)
{
    size_t from = out->used;
    writer_put(out, "%s", text);
    for (; from < out->used; from++)
        if ((unsigned char)out->text[from] < ' ' || out->text[from] == '\x7f')
            out->text[from] = '?';
}

/* The bytes of the character that starts here, or 0. mbrlen would load a locale, and allocate. */
static int character_length(const unsigned char *text)
{
    static const unsigned least[] = {0, 0, 0x80, 0x800, 0x10000};
    int length = *text < 0x80 ? 1 : *text < 0xc0 ? 0 : *text < 0xe0 ? 2 : *text < 0xf0 ? 3 : 4;
    unsigned code = *text & 0xffU >> length;
    for (int i = 1; i < length; i++) {
        if ((text[i] & 0xc0) != 0x80)
            return 0;
        code = code << 6 | (text[i] & 0x3fU);
    }
    bool surrogate = code >= 0xd800 && code < 0xe000;
    return code < least[length] || code > 0x10ffff || surrogate ? 0 : length;
}

void writer_put_json(struct writer *out, const char *text)
{
    writer_put(out, text ? "\"" : "null");
    if (!text)
        return;
    while (*text) {
        int length = character_length((const unsigned char *)text);
        if (!length)
            writer_put(out, "\\ufffd");
        else if ((unsigned char)*text < ' ')
            writer_put(out, "\\u%04x", *text);
        else
            writer_put(out, "%s%.*s", *text == '"' || *text == '\\' ? "\\" : "", length, text);
        text += length ? length : 1;
    }
    writer_put(out, "\"");
}
