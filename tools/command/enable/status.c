/* markus status: lists what `markus enable` has protected. */
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "commands.h"
#include "format/config_file.h"
#include "json.h"
#include "scope.h"
#include "support.h"

static void print_help(void)
{
    puts("Usage: markus status [OPTION...]\n"
         "List the launchers, services and session that 'markus enable' has protected.\n"
         "For what is running now, see 'markus check --all'.\n\n" SCOPE_FLAGS_HELP
         "  --json       write JSON\n\n"
         "The exit status is 0, or 1 if one needs attention, or 2 on an error.");
}

static const char *problem_of(const struct place *place)
{
    if (!place->needs)
        return "it no longer names markus; enable it again, or disable it";
    if (access(text_format("%s%s", target_root, place->needs), F_OK) != 0)
        return text_format("%s%s is missing; enable it again, or disable it", target_root,
                           place->needs);
    return place->problem;
}

/* Those that exist. Ends with NULL. */
static const char **configuration_files(void)
{
    static struct config_files files;
    static const char *paths[3];
    size_t count = 0;
    config_locate(&files);
    const char *system = files.system ? text_format("%s%s", target_root, files.system) : NULL;
    if (system && access(system, F_OK) == 0)
        paths[count++] = system;
    if (files.user && !*target_root && access(files.user, F_OK) == 0)
        paths[count++] = files.user;
    return paths;
}

/* A session has several files. */
static bool continues(const struct places *places, size_t index)
{
    return index && index < places->count && places->each[index].target.kind == SESSION &&
           places->each[index - 1].target.kind == SESSION;
}

static void print_text(const struct places *places)
{
    if (!places->count)
        puts("Nothing is enabled; see 'markus enable --help'.");
    for (size_t i = 0; i < places->count; i++) {
        const struct place *place = &places->each[i];
        if (!continues(places, i)) {
            char *line = text_format("%s", kind_in_words(place->target.kind));
            if (place->target.kind != SESSION)
                text_append(&line, " %s", place->target.name);
            if (place->options)
                text_append(&line, ", with %s", place->options);
            puts(text_make_printable(line));
        }
        printf("  %s\n", text_make_printable(text_format("%s", place->path)));
        if (problem_of(place))
            printf("  needs attention: %s\n", problem_of(place));
    }
    for (const char **path = configuration_files(); *path; path++)
        printf("Options also come from %s\n", *path);
}

static void print_json(const struct places *places)
{
    struct json json = json_begin(stdout);
    json_open(&json, "enabled", '[');
    for (size_t i = 0; i < places->count;) {
        const struct place *place = &places->each[i];
        const char *problem = NULL;
        json_open(&json, NULL, '{');
        json_text(&json, "kind", text_replace(kind_in_words(place->target.kind), " ", "_"));
        json_text(&json, "name", place->target.name);
        json_text(&json, "options", place->options ? place->options : "");
        json_open(&json, "files", '[');
        do {
            json_text(&json, NULL, places->each[i].path);
            problem = problem ? problem : problem_of(&places->each[i]);
        } while (continues(places, ++i));
        json_close(&json, ']');
        json_text(&json, "problem", problem);
        json_close(&json, '}');
    }
    json_close(&json, ']');
    json_open(&json, "configuration", '[');
    for (const char **path = configuration_files(); *path; path++)
        json_text(&json, NULL, *path);
    json_close(&json, ']');
    json_end(&json);
}

int command_status(char **arguments)
{
    struct scope scope = {0};
    bool json = false;
    for (; *arguments; arguments++) {
        if (strcmp(*arguments, "--json") == 0)
            json = true;
        else if (!scope_take_flag(&arguments, &scope))
            flag_fallback(*arguments, "markus status", print_help);
    }
    struct places places = scope_places(scope);
    (json ? print_json : print_text)(&places);
    for (size_t i = 0; i < places.count; i++)
        if (problem_of(&places.each[i]))
            return 1;
    return 0;
}
