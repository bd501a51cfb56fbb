/* Writes one JSON document. `key` is NULL for an element of an array. */
#ifndef MARKUS_FORMAT_JSON_H
#define MARKUS_FORMAT_JSON_H

#include "format/writer.h"

#include <stdbool.h>
#include <stdint.h>

enum { JSON_FORMAT = 1 };

/* The last two are one line, for streams of objects. */
enum json_layout { JSON_INDENTED, JSON_SPACED, JSON_COMPACT };

struct json {
    struct writer *out;
    enum json_layout layout;
    int depth;
    bool needs_comma;
};

/* Opens the outermost object, and writes the version of the format. */
struct json json_begin(struct writer *out, enum json_layout layout);
void json_end(struct json *json);

/* `bracket` is one of "{[" for opening, and of "}]" for closing. */
void json_open(struct json *json, const char *key, char bracket);
void json_close(struct json *json, char bracket);

/* A NULL `text` becomes null, and bytes that are not UTF-8 become U+FFFD. */
void json_text(struct json *json, const char *key, const char *text);
void json_texts(struct json *json, const char *key, const char *const *texts,
                size_t most); /* up to a NULL */
void json_number(struct json *json, const char *key, uint64_t number);
void json_bool(struct json *json, const char *key, bool value);

/* null unless finite. Not for the library: printing a double may allocate. */
void json_real(struct json *json, const char *key, double number);

/* Addresses are strings, since many readers round large numbers. */
void json_address(struct json *json, const char *key, uint64_t address);

#endif
