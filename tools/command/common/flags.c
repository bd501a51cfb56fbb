#include "flags.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "commands.h"
#include "format/json.h"
#include "format/settings.h"
#include "support.h"

enum { DESCRIPTION_MAX = 256, HELP_INDENT = 6, HELP_WIDTH = 79 };

static bool is_output_path(const struct option_info *option)
{
    const char *suffix = strrchr(option->name, '_');
    return option->kind == OPTION_TEXT && suffix &&
           (strcmp(suffix, "_file") == 0 || strcmp(suffix, "_log") == 0);
}

static const char *placeholder(const struct option_info *option)
{
    if (option->kind == OPTION_CHOICE)
        return option->choices;
    if (option->kind == OPTION_TEXT)
        return is_output_path(option) ? "FILE" : "TEXT";
    return option->kind == OPTION_SIZE ? "SIZE" : "NUMBER";
}

static struct {
    size_t length, count;
} reread;

static bool note_setting(const struct option_info *option, const char *value, size_t length)
{
    reread.length = length;
    reread.count++;
    return option && value;
}

/* Quotes a value that the library would otherwise read differently. */
static char *spell_setting(const char *name, const char *value)
{
    SCOPED char *setting = text_format("%s=%s", name, value);
    reread.count = 0;
    struct settings_reader reader = {.set = note_setting};
    settings_read(&reader, setting);
    if (reread.count + reader.mistakes == 1 && reread.length == strlen(value) &&
        !strchr("\"'", *value ? *value : 1))
        return text_format("%s", setting);
    char quote = strchr(value, '"') ? '\'' : '"';
    if (strchr(value, quote))
        fail("the value of %s cannot contain both kinds of quotation mark", name);
    return text_format("%s=%c%s%c", name, quote, value, quote);
}

void flags_export(const char *name, const char *value)
{
    const char *earlier = getenv("MARKUS_OPTIONS");
    SCOPED char *setting = spell_setting(name, value);
    SCOPED char *options =
        text_format("%s%s%s", earlier ? earlier : "", earlier && *earlier ? "," : "", setting);
    if (setenv("MARKUS_OPTIONS", options, 1) != 0)
        fail("cannot set MARKUS_OPTIONS: %s", strerror(errno));
}

/* The program or its children may change directory before they write. A directory whose name
 * the library would expand is left implicit. */
static char *anchor_path(const char *path)
{
    if (text_starts_with(path, "~/") && getenv("HOME"))
        return text_format("%s%s", getenv("HOME"), path + 1);
    SCOPED char *directory = path[0] && path[0] != '/' ? getcwd(NULL, 0) : NULL;
    return directory && !strchr(directory, '%') ? text_format("%s/%s", directory, path)
                                                : text_format("%s", path);
}

static void set_checked(const struct option_info *option, const char *flag, int flag_length,
                        const char *given)
{
    SCOPED char *value = is_output_path(option) ? anchor_path(given) : text_format("%s", given);
    uint64_t parsed;
    if (!option_parse(option, value, strlen(value), &parsed)) {
        char expected[DESCRIPTION_MAX];
        option_describe(option, expected, sizeof expected);
        fail("bad value '%s' for %.*s: expected %s", given, flag_length, flag, expected);
    }
    if (!is_output_path(option) && option != &option_table[OPT_protect] && strchr(value, ','))
        fail("bad value '%s' for %.*s: it cannot contain a comma; separate names with colons",
             given, flag_length, flag);
    flags_export(option->name, value);
}

bool flags_take(char ***arguments)
{
    const char *flag = **arguments;
    if (!text_starts_with(flag, "--"))
        return false;
    int length = (int)strcspn(flag, "=");
    const char *value = flag[length] ? flag + length + 1 : NULL;
    const struct option_info *option = option_find(flag + 2, (size_t)length - 2);

    if (!option && !value && (option = option_find_negated(flag + 2, (size_t)length - 2)))
        value = "0";
    if (!option)
        return false;
    if (!value && option_is_switch(option))
        value = option == &option_table[OPT_stats] ? "summary" : "1";
    if (!value)
        value = flag_value(arguments, flag);
    set_checked(option, flag, length, value);
    return true;
}

static void print_wrapped(const char *text)
{
    while (*text) {
        size_t length = strlen(text);
        if (length > HELP_WIDTH - HELP_INDENT) {
            const char *space = memrchr(text, ' ', HELP_WIDTH - HELP_INDENT + 1);
            length = space ? (size_t)(space - text) : length;
        }
        printf("%*s%.*s\n", HELP_INDENT, "", (int)length, text);
        text += length + (text[length] == ' ');
    }
}

/* The bash completion reads this layout. */
void flags_print_help(void)
{
    for (size_t i = 0; i < OPTION_COUNT; i++) {
        const struct option_info *option = &option_table[i];
        fputs("  --", stdout);
        for (const char *letter = option->name; *letter; letter++)
            putchar(*letter == '_' ? '-' : *letter);
        printf(option_is_switch(option) ? "[=%s]\n" : "=%s\n", placeholder(option));
        SCOPED char *help = option->kind == OPTION_TEXT
                                ? text_format("%s", option->help)
                                : text_format("%s (default: %s)", option->help, option->fallback);
        print_wrapped(help);
    }
}

static void print_json(void)
{
    struct json json = json_begin(WRITER_TO(stdout), JSON_INDENTED);
    json_open(&json, "options", '[');
    for (size_t i = 0; i < OPTION_COUNT; i++) {
        const struct option_info *option = &option_table[i];
        char values[DESCRIPTION_MAX];
        option_describe(option, values, sizeof values);
        json_open(&json, NULL, '{');
        json_text(&json, "name", option->name);
        json_text(&json, "syntax", placeholder(option));
        json_text(&json, "values", values);
        json_text(&json, "default", option->kind == OPTION_TEXT ? "" : option->fallback);
        json_bool(&json, "switch", option_is_switch(option));
        json_bool(&json, "anytime", option->anytime);
        json_text(&json, "help", option->help);
        json_close(&json, '}');
    }
    json_close(&json, ']');
    json_end(&json);
}

static void print_help(void)
{
    puts("Usage: markus options [--json]\n"
         "List the library's options, as flags of 'markus run'.\n\n"
         "  --json  write JSON");
}

int command_options(char **arguments)
{
    bool json = false;
    for (; *arguments; arguments++) {
        if (strcmp(*arguments, "--json") == 0)
            json = true;
        else
            flag_fallback(*arguments, "markus options", print_help);
    }
    if (json)
        print_json();
    else
        flags_print_help();
    return 0;
}
