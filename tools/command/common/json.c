#include "json.h"

#include <inttypes.h>
#include <math.h>

enum { JSON_FORMAT = 1, INDENT = 2 };

static void json_break(const struct json *json)
{
    if (!json->one_line)
        fprintf(json->out, "\n%*s", INDENT * json->depth, "");
}

static void json_key(struct json *json, const char *key)
{
    if (json->needs_comma)
        fputs(json->one_line ? ", " : ",", json->out);
    json_break(json);
    if (key)
        fprintf(json->out, "\"%s\": ", key);
    json->needs_comma = true;
}

static struct json begin(FILE *out, bool one_line)
{
    struct json json = {.out = out, .depth = 1, .one_line = one_line};
    fputc('{', out);
    json_number(&json, "format", JSON_FORMAT);
    return json;
}

struct json json_begin(FILE *out)
{
    return begin(out, false);
}

struct json json_begin_line(FILE *out)
{
    return begin(out, true);
}

void json_end(struct json *json)
{
    json_close(json, '}');
    fputc('\n', json->out);
}

void json_open(struct json *json, const char *key, char bracket)
{
    json_key(json, key);
    fputc(bracket, json->out);
    json->depth++;
    json->needs_comma = false;
}

void json_close(struct json *json, char bracket)
{
    json->depth--;
    if (json->needs_comma)
        json_break(json);
    fputc(bracket, json->out);
    json->needs_comma = true;
}

/* The length of the character at `text`, or 0 if it is not well formed (RFC 3629, section 4). */
static int utf8_length(const unsigned char *text)
{
    unsigned lead = text[0];
    if (lead < 0x80)
        return 1;
    if (lead < 0xc2 || lead > 0xf4)
        return 0;
    int length = lead < 0xe0 ? 2 : lead < 0xf0 ? 3 : 4;
    unsigned least = lead == 0xe0 ? 0xa0 : lead == 0xf0 ? 0x90 : 0x80;
    unsigned most = lead == 0xed ? 0x9f : lead == 0xf4 ? 0x8f : 0xbf;
    if (text[1] < least || text[1] > most)
        return 0;
    for (int i = 2; i < length; i++)
        if ((text[i] & 0xc0) != 0x80)
            return 0;
    return length;
}

void json_text(struct json *json, const char *key, const char *text)
{
    json_key(json, key);
    if (!text) {
        fputs("null", json->out);
        return;
    }
    fputc('"', json->out);
    for (const unsigned char *at = (const unsigned char *)text; *at;) {
        int length = utf8_length(at);
        if (length == 0)
            fputs("\\ufffd", json->out);
        else if (*at == '"' || *at == '\\')
            fprintf(json->out, "\\%c", *at);
        else if (*at < ' ')
            fprintf(json->out, "\\u%04x", *at);
        else
            fwrite(at, 1, (size_t)length, json->out);
        at += length ? length : 1;
    }
    fputc('"', json->out);
}

void json_number(struct json *json, const char *key, uint64_t number)
{
    json_key(json, key);
    fprintf(json->out, "%" PRIu64, number);
}

void json_real(struct json *json, const char *key, double number)
{
    json_key(json, key);
    if (isfinite(number))
        fprintf(json->out, "%.6g", number);
    else
        fputs("null", json->out);
}

void json_bool(struct json *json, const char *key, bool value)
{
    json_key(json, key);
    fputs(value ? "true" : "false", json->out);
}

void json_address(struct json *json, const char *key, uint64_t address)
{
    json_key(json, key);
    fprintf(json->out, "\"0x%" PRIx64 "\"", address);
}
