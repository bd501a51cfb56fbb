#include "base/options.h"

#include "base/report.h"
#include "format/settings.h"

#include <string.h>

_Atomic uint64_t option_values[OPTION_COUNT];
char option_texts[OPTION_COUNT][OPTION_TEXT_BYTES];

const char *option_text(enum option_id id)
{
    return option_texts[id];
}

bool option_set(const struct option_info *option, const char *value, size_t length)
{
    uint64_t parsed;
    if (!option_parse(option, value, length, &parsed))
        return false;
    size_t id = (size_t)(option - option_table);
    if (option->kind == OPTION_TEXT && (length || load_relaxed(&option_values[id]))) {
        memcpy(option_texts[id], value, length);
        option_texts[id][length] = '\0';
    }
    store_relaxed(&option_values[id], parsed);
    return true;
}

void options_reset(void)
{
    for (size_t id = 0; id < OPTION_COUNT; id++)
        option_set(&option_table[id], option_table[id].fallback, strlen(option_table[id].fallback));
}

bool option_is_default(enum option_id id)
{
    const struct option_info *option = &option_table[id];
    uint64_t usual;
    option_parse(option, option->fallback, strlen(option->fallback), &usual);
    return load_relaxed(&option_values[id]) == usual;
}

void options_complain(const char *message)
{
    report("%s", message);
}

void options_apply(const char *settings)
{
    settings_read(&(struct settings_reader){.set = option_set, .complain = options_complain},
                  settings);
}
