/* markus status: lists what is enabled, and looks whether it is protected. */
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "commands.h"
#include "common/library.h"
#include "common/support.h"
#include "format/config_file.h"
#include "format/json.h"
#include "kinds.h"
#include "running.h"
#include "scope.h"

enum { STATUS_ATTENTION = 1, STATUS_UNKNOWN = 2, MOST_NAMED = 5 };

/* One thing that is enabled. */
struct entry {
    struct target target;
    struct places places;
    const char *options, *problem;
    struct running running;
};

static void print_help(void)
{
    puts("Usage: markus status [OPTION...]\n"
         "List the launchers, services and session that 'markus enable' has been given, and\n"
         "say whether their running processes are protected.\n\n" SCOPE_FLAGS_HELP
         "  --json       write JSON\n\n"
         "The exit status is 0, or 1 if one needs attention or has an unprotected process,\n"
         "or 2 if a process cannot be inspected, or on an error.");
}

static const char *problem_of_file(const struct place *place)
{
    if (place->is_aid)
        return NULL;
    if (!place->needs)
        return "it no longer names markus; enable it again, or disable it";
    if (access(text_format("%s%s", target_root, place->needs), F_OK) != 0)
        return text_format("%s%s is missing; enable it again, or disable it", target_root,
                           place->needs);
    return place->problem;
}

static const char *problem_of_next_start(const struct entry *entry, const struct places *all)
{
    char *needs = NULL;
    for (size_t i = 0; i < entry->places.count; i++) {
        if (problem_of_file(&entry->places.each[i]))
            return problem_of_file(&entry->places.each[i]);
        needs = needs ? needs : entry->places.each[i].needs;
    }
    enum kind kind = entry->target.kind;
    struct request request = {
        .library = kind == LAUNCHER ? library_find(NULL) : needs,
        .options = text_format("%s", entry->options),
        .places = *all,
    };
    return (kind == LAUNCHER  ? launcher_problem
            : kind == SESSION ? session_problem
                              : unit_problem)(&entry->target, &request);
}

static const char *problem_of_processes(const struct entry *entry)
{
    const struct running *running = &entry->running;
    if (!running->unprotected_count)
        return NULL;
    char *text = text_format("not protected:");
    for (size_t i = 0; i < running->unprotected_count && i < MOST_NAMED; i++)
        text_append(&text, "%s %s (%d)", i ? "," : "", running->unprotected[i].name,
                    running->unprotected[i].pid);
    if (running->unprotected_count > MOST_NAMED)
        text_append(&text, " and %zu more", running->unprotected_count - MOST_NAMED);
    text_append(&text, "; %s, and if that does not help, see 'markus check %d'",
                entry->target.kind == SESSION ? "log in again" : "restart it",
                running->unprotected->pid);
    return text;
}

static struct entry examine(struct target target, const struct places *all)
{
    struct entry entry = {.target = target, .running = running_survey(&target)};
    for (size_t i = 0; i < all->count; i++)
        if (targets_equal(&all->each[i].target, &target))
            *ARRAY_APPEND(entry.places.each, entry.places.count) = all->each[i];
    entry.options =
        entry.places.count && entry.places.each->options ? entry.places.each->options : "";
    entry.problem = problem_of_next_start(&entry, all);
    entry.problem = entry.problem ? entry.problem : problem_of_processes(&entry);
    return entry;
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

static void print_counts(const struct running *running)
{
    size_t inspected = running->count - running->closed_count;
    printf("  running processes: %zu, of which ", running->count);
    if (inspected)
        printf("%zu protected", inspected - running->unprotected_count);
    if (running->closed_count)
        printf("%s%zu could not be inspected", inspected ? " and " : "", running->closed_count);
    putchar('\n');
}

static void print_entry(const struct entry *entry)
{
    const struct running *running = &entry->running;
    char *line = text_format("%s", kind_in_words(entry->target.kind));
    if (entry->target.kind != SESSION)
        text_append(&line, " %s", entry->target.name);
    if (*entry->options)
        text_append(&line, ", with %s", entry->options);
    puts(text_make_printable(line));
    for (size_t i = 0; i < entry->places.count; i++)
        printf("  %s\n", text_make_printable(text_format("%s", entry->places.each[i].path)));
    if (running->count)
        print_counts(running);
    else if (!*target_root)
        puts("  no running process was found");
    if (running->is_partial)
        puts("  cannot inspect all its processes; try as root");
    if (entry->problem)
        printf("  needs attention: %s\n", text_make_printable(text_format("%s", entry->problem)));
}

static void print_text(const struct entry *entries, size_t count)
{
    if (!count)
        puts("Nothing is enabled; see 'markus enable --help'.");
    for (size_t i = 0; i < count; i++)
        print_entry(&entries[i]);
    for (const char **path = configuration_files(); *path; path++)
        printf("Options also come from %s\n", *path);
}

static void write_entry(struct json *json, const struct entry *entry)
{
    json_open(json, NULL, '{');
    json_text(json, "kind", text_replace(kind_in_words(entry->target.kind), " ", "_"));
    json_text(json, "name", entry->target.name);
    json_text(json, "options", entry->options);
    json_open(json, "files", '[');
    for (size_t i = 0; i < entry->places.count; i++)
        json_text(json, NULL, entry->places.each[i].path);
    json_close(json, ']');
    json_text(json, "problem", entry->problem);
    json_number(json, "running", entry->running.count);
    json_bool(json, "inspected", !entry->running.is_partial);
    json_open(json, "unprotected", '[');
    for (size_t i = 0; i < entry->running.unprotected_count; i++)
        json_number(json, NULL, (uint64_t)entry->running.unprotected[i].pid);
    json_close(json, ']');
    json_close(json, '}');
}

static void print_json(const struct entry *entries, size_t count)
{
    struct json json = json_begin(WRITER_TO(stdout), JSON_INDENTED);
    json_open(&json, "enabled", '[');
    for (size_t i = 0; i < count; i++)
        write_entry(&json, &entries[i]);
    json_close(&json, ']');
    json_texts(&json, "configuration", configuration_files(), SIZE_MAX);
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
    struct targets targets = {0};
    for (size_t i = 0; i < places.count; i++)
        targets_add(&targets, places.each[i].target);
    struct entry *entries = NULL;
    size_t count = 0;
    int status = 0;
    for (size_t i = 0; i < targets.count; i++) {
        struct entry entry = *ARRAY_APPEND(entries, count) = examine(targets.each[i], &places);
        if (entry.problem)
            status = STATUS_ATTENTION;
        else if (entry.running.is_partial && !status)
            status = STATUS_UNKNOWN;
    }
    (json ? print_json : print_text)(entries, count);
    return status;
}
