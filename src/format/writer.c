#include "format/writer.h"

#include <stdarg.h>

#include "format/text.h"

void writer_put(struct writer *out, const char *format, ...)
{
    va_list values;
    va_start(values, format);
    if (out->stream) {
        vfprintf(out->stream, format, values);
    } else {
        size_t room = out->size - out->used;
        size_t length = (size_t)vsnprintf(out->text + out->used, room, format, values);
        out->used += length < room ? length : room - 1;
    }
    va_end(values);
}

void writer_put_plain(struct writer *out, const char *text)
{
    for (; *text; text++)
        writer_put(out, "%s", text_make_printable((char[]){*text, '\0'}));
}
