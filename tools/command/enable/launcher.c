/* Desktop launchers, as freedesktop.org's Desktop Entry Specification has them. The user's folder
 * comes first in the search, so a copy there hides the package's. Our mark is a key, because
 * some menu editors drop comments. */
#include <string.h>
#include <unistd.h>

#include "common/support.h"
#include "common/wrappers.h"
#include "file_types.h"
#include "kinds.h"
#include "reach.h"
#include "starter.h"

#define MARK_KEY "X-Markus"
#define MAIN_GROUP "[Desktop Entry]"
#define RUN " run "
#define END_OF_FLAGS " -- "

static void list_folders(char **folders, struct targets *targets)
{
    for (; *folders; folders++)
        for (char **path = folder_list(*folders, "*.desktop"); *path; path++)
            targets_add(targets,
                        (struct target){LAUNCHER, text_format("%s", path_name(*path)), *path});
}

void launchers_list(struct targets *targets)
{
    list_folders(folders_of_launchers(), targets);
}

static char *packaged_file(const char *name)
{
    struct targets packaged = {0};
    list_folders(folders_of_launchers() + 1, &packaged);
    for (size_t i = 0; i < packaged.count; i++)
        if (strcmp(packaged.each[i].name, name) == 0)
            return packaged.each[i].source;
    return NULL;
}

/* FNV-1a. */
static unsigned digest_of(const char *text)
{
    unsigned digest = 2166136261U;
    for (; text && *text; text++)
        digest = (digest ^ (unsigned char)*text) * 16777619U;
    return digest;
}

static const char *after_word(const char *word)
{
    for (bool quoted = false; *word && (quoted || !strchr(" \r\n", *word)); word++) {
        quoted ^= *word == '"';
        while (*word == '\\' && word[1])
            word++;
    }
    return word;
}

static char *word_at(const char *word)
{
    return text_replace(text_format("%.*s", (int)(after_word(word) - word), word), "\"", "");
}

static const char *next_word(const char *word)
{
    word = after_word(word);
    return word + strspn(word, " ");
}

/* Where the program is named in an Exec line. After env and its settings, so that we add to any
 * LD_PRELOAD that is set there. */
static const char *program_in(const char *line)
{
    const char *first = strchr(line, '=') + 1;
    const char *word = first += strspn(first, " \t");
    if (strcmp(path_name(word_at(word)), "env") != 0)
        return first;
    for (word = next_word(word);; word = next_word(word)) {
        if (is_called(word_at(word), "-u|--unset|-C|--chdir"))
            word = next_word(word);
        else if (!is_called(word_at(word), "-|--|-i|--ignore-environment") &&
                 !strchr(word_at(word), '='))
            return *word == '-' ? first : word;
    }
}

/* Takes "PATH/markus run FLAGS -- " out of an Exec line, wherever the user has moved it to. */
static char *without_markus(char *line, struct place *place)
{
    const char *name = strstr(line, "/markus" RUN);
    const char *end = name ? strstr(name, END_OF_FLAGS) : NULL;
    if (!end)
        return line;
    const char *start = name, *flags = name + strlen("/markus" RUN);
    while (start > strchr(line, '=') + 1 && !strchr(" \t", start[-1]))
        start--;
    const char *program = program_in(line);
    if (!place->needs) {
        place->needs = word_at(start);
        char *options = text_format("%.*s", flags < end ? (int)(end - flags) : 0, flags);
        options = text_replace(text_replace(options, " --", ","), "%%", "%");
        place->options = *options ? options + strspn(options, "-") : NULL;
    }
    if (next_word(program) == start && starter_is(word_at(program)))
        start = program;
    return text_format("%.*s%s", (int)(start - line), line, end + strlen(END_OF_FLAGS));
}

static void find_place(char *path, struct places *places)
{
    const char *text = file_read(path), *mark = text ? strstr(text, "\n" MARK_KEY "=") : NULL;
    if (!mark)
        return;
    struct place place = {.target = {LAUNCHER, text_format("%s", path_name(path)), path},
                          .path = path,
                          .mark = mark_read(mark, path)};
    for (char **line = lines_of(change_read(path)); *line; line++) {
        if (line_value(*line, "Exec"))
            *line = without_markus(*line, &place);
        if (place.mark.extra && line_value(*line, "DBusActivatable"))
            *line = text_replace(*line, "false", "true");
        if (!line_value(*line, MARK_KEY))
            text_append(&place.without, "%s", *line);
    }
    if (place.mark.made && digest_of(place.without) == place.mark.digest) {
        const char *original = packaged_file(place.target.name);
        place.without = NULL;
        if (!original)
            place.problem = "its program has been removed; disable it";
        else if (digest_of(file_read(original)) != place.mark.digest)
            place.problem = "the package's launcher has changed; enable it again";
    }
    *ARRAY_APPEND(places->each, places->count) = place;
}

void launchers_find_places(struct places *places)
{
    for (char **path = folder_list(*folders_of_launchers(), "*.desktop"); *path; path++)
        find_place(*path, places);
    file_types_find_places(places);
    starters_find_places(places);
}

static bool starts_main_group(const char *line)
{
    return text_starts_with(line + strspn(line, " \t\xef\xbb\xbf"), MAIN_GROUP);
}

/* The value of a key in the main group, or NULL. */
static char *entry_value(const char *text, const char *key)
{
    bool inside = false;
    for (char **line = lines_of(text); *line; line++) {
        inside = starts_main_group(*line) || (inside && **line != '[');
        if (inside && line_value(*line, key))
            return line_value(*line, key);
    }
    return NULL;
}

/* Without markus, and without the words that the desktop fills in. */
static char **command_in(const char *text)
{
    const char *value = entry_value(text, "Exec");
    char *line = without_markus(text_format("Exec=%s", value ? value : ""), &(struct place){0});
    char **words = words_of(program_in(line)), **kept = words;
    for (char **word = words; *word; word++)
        if (!strchr(*word, '%') || strchr(*word, ' '))
            *kept++ = *word;
    *kept = NULL;
    return words;
}

static char *own_file(const struct target *target)
{
    return text_format("%s/%s", *folders_of_launchers(), target->name);
}

char **launcher_command(const struct target *target)
{
    return command_in(file_read(own_file(target)));
}

static const char *obstacle_in(const char *text, const struct request *request)
{
    char **command = command_in(text);
    if (!*command)
        return "it starts no program, for it lacks an Exec line under " MAIN_GROUP;
    if (entry_value(text, "X-Flatpak") || entry_value(text, "X-SnapInstanceName"))
        command = words_of(entry_value(text, "X-Flatpak") ? "flatpak" : "snap");
    if (entry_value(text, "X-KDE-Wayland-Interfaces") ||
        entry_value(text, "X-KDE-DBUS-Restricted-Interfaces"))
        return "KDE grants it rights by the first word of its Exec line, which it would lose; "
               "use --session";
    return reach_obstacle(&(struct start){.command = command,
                                          .caller = program_caller(),
                                          .library = request->library,
                                          .options = request->options});
}

/* The file of a command's program, if that tells it from other commands; or NULL. */
static char *program_file(char **command)
{
    return *command && !is_interpreter(*command) ? program_find_file(*command) : NULL;
}

char *launcher_rivals(const struct target *target)
{
    const char *program = program_file(launcher_command(target));
    struct targets others = {0};
    launchers_list(&others);
    size_t in_menu = others.count;
    for (char **path = folder_list(folder_of_configuration(), "autostart/*.desktop"); *path; path++)
        *ARRAY_APPEND(others.each, others.count) = (struct target){LAUNCHER, *path, *path};
    char *lines = NULL;
    for (size_t i = 0; program && i < others.count; i++) {
        const char *text = file_read(others.each[i].source);
        const char *file = program_file(command_in(text));
        if (file && strcmp(file, program) == 0 && !strstr(text, "/markus" RUN))
            text_append(&lines, i < in_menu ? "  markus enable %s\n" : "  %s (use --session)\n",
                        text_make_printable(target_in_arguments(&others.each[i])));
    }
    for (char **folder = folders_of_launchers(); *folder; folder++) {
        char *path = text_format("%.*sdbus-1/services/%s.service",
                                 (int)(path_name(*folder) - *folder), *folder, target_stem(target));
        if (access(path, F_OK) == 0)
            text_append(&lines, "  %s (use --session)\n", text_make_printable(path));
    }
    return lines;
}

const char *launcher_plan(const struct target *target, const struct request *request,
                          struct changes *changes)
{
    struct change change = {.path = own_file(target)};
    const struct place *place = places_find(&request->places, change.path);
    struct mark mark = mark_for(&request->places, change.path);
    const char *text = place && !place->is_aid ? place->without : change_read(change.path);
    if (!text) {
        change.origin = packaged_file(target->name);
        if (!change.origin || !(text = change_read(change.origin)))
            return "its program has been removed";
        mark.digest = digest_of(text);
    }
    const char *obstacle = obstacle_in(text, request), *program = *command_in(text);
    if (obstacle)
        return obstacle;
    if (!request->is_trial)
        program_remark(program);
    const char *by_bus = entry_value(text, "DBusActivatable");
    mark.extra = by_bus && strcmp(by_bus, "true") == 0;

    char *flags = text_replace(request->options, ",", " --");
    char *run =
        text_format("%s run%s%s" END_OF_FLAGS, request->command, *flags ? " --" : "", flags);
    char *prefix = text_format("%s%s", starter_plan(target, program, run, request, changes),
                               text_replace(run, "%", "%%"));
    char *changed = NULL;
    for (char **line = lines_of(text), *value; *line; line++) {
        if ((value = line_value(*line, "Exec")) && *value) {
            const char *word = program_in(*line);
            *line = text_format("%.*s%s%s", (int)(word - *line), *line, prefix, word);
        }
        /* Or the desktop would ask D-Bus to start the program, and pass Exec by. */
        if (line_value(*line, "DBusActivatable"))
            *line = text_replace(*line, "true", "false");
        text_append(&changed, "%s", *line);
        if (starts_main_group(*line))
            text_append(&changed, MARK_KEY "=%s\n", mark_write(mark));
    }
    change.text = changed;
    *ARRAY_APPEND(changes->each, changes->count) = change;
    if (mark.made)
        file_types_plan(target, request, changes);
    return NULL;
}

const char *launcher_problem(const struct target *target, const struct request *request)
{
    const struct place *place = places_find(&request->places, own_file(target));
    if (!place)
        return "its launcher no longer names markus; enable it again, or disable it";
    const char *text = file_read(place->path), *obstacle = obstacle_in(text, request);
    if (obstacle)
        return obstacle;
    if (place->mark.made && file_types_are_lost(target))
        return "it has lost its file types; enable it again";
    if (starter_is_missing(target, *command_in(text)))
        return "it cannot tell that it is the default for links; enable it again";
    /* Which is how a program's "make default" names the launcher that it writes. */
    const char *rivals = launcher_rivals(target),
               *handler = rivals ? strstr(rivals, "userapp-") : NULL;
    return handler ? text_format("links may open it unprotected, through %.*s; enable that too",
                                 (int)strcspn(handler, "'\n"), handler)
                   : NULL;
}
