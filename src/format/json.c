#include "format/json.h"

#include <inttypes.h>
#include <math.h>

enum { INDENT = 2 };

static void json_break(const struct json *json)
{
    if (json->layout == JSON_INDENTED)
        writer_put(json->out, "\n%*s", INDENT * json->depth, "");
}

static void json_key(struct json *json, const char *key)
{
    if (json->needs_comma)
        writer_put(json->out, json->layout == JSON_SPACED ? ", " : ",");
    json_break(json);
    if (key)
        writer_put(json->out, json->layout == JSON_COMPACT ? "\"%s\":" : "\"%s\": ", key);
    json->needs_comma = true;
}

struct json json_begin(struct writer *out, enum json_layout layout)
{
    struct json json = {out, layout, .depth = 1};
    writer_put(out, "{");
    json_number(&json, "format", JSON_FORMAT);
    return json;
}

void json_end(struct json *json)
{
    json_close(json, '}');
    writer_put(json->out, "\n");
}

void json_open(struct json *json, const char *key, char bracket)
{
    json_key(json, key);
    writer_put(json->out, "%c", bracket);
    json->depth++;
    json->needs_comma = false;
}

void json_close(struct json *json, char bracket)
{
    json->depth--;
    if (json->needs_comma)
        json_break(json);
    writer_put(json->out, "%c", bracket);
    json->needs_comma = true;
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

void json_text(struct json *json, const char *key, const char *text)
{
    json_key(json, key);
    writer_put(json->out, text ? "\"" : "null");
    if (!text)
        return;
    while (*text) {
        int length = character_length((const unsigned char *)text);
        if (!length)
            writer_put(json->out, "\\ufffd");
        else if ((unsigned char)*text < ' ')
            writer_put(json->out, "\\u%04x", *text);
        else
            writer_put(json->out, "%s%.*s", *text == '"' || *text == '\\' ? "\\" : "", length,
                       text);
        text += length ? length : 1;
    }
    writer_put(json->out, "\"");
}

void json_texts(struct json *json, const char *key, const char *const *texts, size_t most)
{
    json_open(json, key, '[');
    for (size_t i = 0; i < most && texts[i]; i++)
        json_text(json, NULL, texts[i]);
    json_close(json, ']');
}

void json_number(struct json *json, const char *key, uint64_t number)
{
    json_key(json, key);
    writer_put(json->out, "%" PRIu64, number);
}

void json_real(struct json *json, const char *key, double number)
{
    json_key(json, key);
    if (isfinite(number))
        writer_put(json->out, "%.6g", number);
    else
        writer_put(json->out, "null");
}

void json_bool(struct json *json, const char *key, bool value)
{
    json_key(json, key);
    writer_put(json->out, value ? "true" : "false");
}

void json_address(struct json *json, const char *key, uint64_t address)
{
    json_key(json, key);
    writer_put(json->out, "\"0x%" PRIx64 "\"", address);
}
