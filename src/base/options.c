#include "base/options.h"

#include "base/report.h"

#include <stdio.h>
#include <string.h>

enum { QUOTED_BYTES = 60 }; /* how much of a mistake a warning repeats */

_Atomic uint64_t option_values[OPTION_COUNT];
char option_texts[OPTION_COUNT][OPTION_TEXT_BYTES];

struct words {
    const char *start;
    size_t length;
};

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

static struct words trimmed(const char *start, const char *end)
{
    static const char blanks[] = " \t\r\n";
    while (start < end && strchr(blanks, *start))
        start++;
    while (start < end && strchr(blanks, end[-1]))
        end--;
    return (struct words){start, (size_t)(end - start)};
}

static int quoted_length(struct words words)
{
    return (int)min_size(words.length, QUOTED_BYTES);
}

static COLD void warn_of_unknown(struct words name)
{
    char known[REPORT_BYTES];
    size_t used = 0;
    for (size_t id = 0; id < OPTION_COUNT && used < sizeof known; id++)
        used += (size_t)snprintf(known + used, sizeof known - used, "%s%s", id ? ", " : "",
                                 option_table[id].name);
    report("unknown option '%.*s' ignored; the options are %s", quoted_length(name), name.start,
           known);
}

static COLD void warn_of_bad_value(const struct option_info *option, struct words value)
{
    char valid[128];
    option_describe(option, valid, sizeof valid);
    report("bad value '%.*s' for option %s ignored; expected %s", quoted_length(value), value.start,
           option->name, valid);
}

static void apply_one(const char *start, const char *end)
{
    const char *equals = memchr(start, '=', (size_t)(end - start));
    struct words name = trimmed(start, equals ? equals : end);
    if (!equals && !name.length)
        return;
    const struct option_info *option = option_find(name.start, name.length);
    if (!option) {
        warn_of_unknown(name);
        return;
    }
    /* A switch that stands alone is switched on. */
    if (!equals && option->kind == OPTION_CHOICE && option_set(option, "1", 1))
        return;
    struct words value = trimmed(equals ? equals + 1 : end, end);
    if (!equals || !option_set(option, value.start, value.length))
        warn_of_bad_value(option, value);
}

void options_apply(const char *settings)
{
    while (settings && *settings) {
        const char *end = settings + strcspn(settings, ",");
        apply_one(settings, end);
        settings = *end ? end + 1 : end;
    }
}
