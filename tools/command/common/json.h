/* Writes one JSON document. `key` is NULL for an element of an array. */
#ifndef MARKUS_COMMAND_JSON_H
#define MARKUS_COMMAND_JSON_H

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

struct json {
    FILE *out;
    int depth;
    bool needs_comma, one_line;
};

/* Opens the outermost object, and writes the version of the format. */
struct json json_begin(FILE *out);
struct json json_begin_line(FILE *out); /* for a stream of objects, one on each line */
void json_end(struct json *json);

/* `bracket` is one of "{[" for opening, and of "}]" for closing. */
void json_open(struct json *json, const char *key, char bracket);
void json_close(struct json *json, char bracket);

/* A NULL `text` becomes null, and bytes that are not UTF-8 become U+FFFD. */
void json_text(struct json *json, const char *key, const char *text);
void json_number(struct json *json, const char *key, uint64_t number);
void json_real(struct json *json, const char *key, double number); /* null unless finite */
void json_bool(struct json *json, const char *key, bool value);

/* Addresses are strings, since many readers round large numbers. */
void json_address(struct json *json, const char *key, uint64_t address);

#endif
