/* The option table and the reading of one value. Shared with the command, so it needs nothing
 * else from the library. */
#ifndef MARKUS_FORMAT_OPTION_TABLE_H
#define MARKUS_FORMAT_OPTION_TABLE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum option_kind { OPTION_NUMBER, OPTION_SIZE, OPTION_CHOICE, OPTION_TEXT };

enum option_id {
#define NUMBER(name, ...) OPT_##name,
#define SIZE NUMBER
#define CHOICE NUMBER
#define TEXT NUMBER
#include "options.def"
#undef NUMBER
#undef SIZE
#undef CHOICE
#undef TEXT
    OPTION_COUNT
};

enum { OPTION_TEXT_BYTES = 1024 }; /* of a TEXT value, with its terminator */

struct option_info {
    const char *name, *fallback, *choices, *help;
    uint64_t least, most;
    enum option_kind kind;
    bool anytime;
};

extern const struct option_info option_table[OPTION_COUNT];

/* Ignores letter case and takes '-' for '_'. NULL if there is no such option. */
const struct option_info *option_find(const char *name, size_t length);

/* The switch that "no-NAME" turns off, or NULL. */
const struct option_info *option_find_negated(const char *name, size_t length);

/* The option that `name` is, or may be a slip for; or NULL. */
const struct option_info *option_nearest(const char *name, size_t length);

/* A switch can be given without a value. */
bool option_is_switch(const struct option_info *option);

/* The value of a CHOICE is its position in the list, and that of a TEXT its length. */
bool option_parse(const struct option_info *option, const char *text, size_t length,
                  uint64_t *value);

/* Writes any value but a TEXT as option_parse reads it. Returns what snprintf would. */
int option_format(const struct option_info *option, uint64_t value, char *text, size_t size);

/* Says which values are valid, in words. */
void option_describe(const struct option_info *option, char *text, size_t size);

#endif
