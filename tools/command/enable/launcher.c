/* Desktop launchers, as freedesktop.org's Desktop Entry Specification has them. The user's folder
 * comes first in the search, so a copy there hides the package's. Our mark is a key, because
 * some menu editors drop comments. */
#include <stdlib.h>
#include <string.h>

#include "kinds.h"
#include "program.h"
#include "support.h"

#define MARK_KEY "X-Markus"
#define MAIN_GROUP "[Desktop Entry]"
#define RUN " run "
#define END_OF_FLAGS " -- "

static char *own_folder(void)
{
    return text_format("%s/applications", folder_of_data());
}

static void list_folder(const char *folder, struct targets *targets)
{
    for (char **path = folder_list(folder, "*.desktop"); *path; path++)
        targets_add(targets, (struct target){LAUNCHER, text_format("%s", path_name(*path)), *path});
}

static void list_packaged(struct targets *targets)
{
    const char *chosen = getenv("XDG_DATA_DIRS");
    char *folders = text_format("%s", chosen && *chosen ? chosen : "/usr/local/share:/usr/share");
    for (char *folder; (folder = strsep(&folders, ":"));) {
        folder = text_format("%s%sapplications", folder, text_ends_with(folder, "/") ? "" : "/");
        if (folder[0] == '/' && strcmp(folder, own_folder()) != 0)
            list_folder(folder, targets);
    }
}

void launchers_list(struct targets *targets)
{
    list_folder(own_folder(), targets);
    list_packaged(targets);
}

static char *packaged_file(const char *name)
{
    struct targets packaged = {0};
    list_packaged(&packaged);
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

/* Where the program is named in an Exec line. After "env NAME=VALUE", so that we add to any
 * LD_PRELOAD that is set there. */
static const char *program_in(const char *line)
{
    const char *first = strchr(line, '=') + 1;
    const char *word = first += strspn(first, " \t");
    if (strcmp(path_name(word_at(word)), "env") != 0)
        return first;
    do {
        word = after_word(word);
        word += strspn(word, " ");
    } while (*word != '-' && strchr(word_at(word), '='));
    return *word == '-' ? first : word;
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
    if (!place->needs) {
        place->needs = word_at(start);
        char *options = text_format("%.*s", flags < end ? (int)(end - flags) : 0, flags);
        options = text_replace(text_replace(options, " --", ","), "%%", "%");
        place->options = *options ? options + strspn(options, "-") : NULL;
    }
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
    for (char **path = folder_list(own_folder(), "*.desktop"); *path; path++)
        find_place(*path, places);
}

/* Fails unless the launcher starts a program that a preload can reach. */
static void examine(const char *name, const char *text, struct mark *mark)
{
    const char *program = NULL, *sandbox = NULL;
    mark->extra = false;
    for (char **line = lines_of(text), *value; *line; line++) {
        if (!program && (value = line_value(*line, "Exec")) && *value)
            program = word_at(program_in(*line));
        if ((value = line_value(*line, "DBusActivatable")))
            mark->extra = strcmp(value, "true") == 0;
        if (line_value(*line, "X-Flatpak"))
            sandbox = "Flatpak";
        if (line_value(*line, "X-SnapInstanceName"))
            sandbox = "Snap";
    }
    if (!program || !strstr(text, MAIN_GROUP))
        fail("%s starts no program: it lacks an Exec line under " MAIN_GROUP, name);
    sandbox = sandbox ? sandbox : program_sandbox(program);
    if (sandbox)
        fail("%s starts a %s, whose sandbox keeps this library out; see FLATPAK AND SNAP in "
             "'man markus'",
             name, sandbox);
    program_warn(program);
}

void launcher_plan(const struct target *target, const struct request *request,
                   struct changes *changes)
{
    struct change change = {.path = text_format("%s/%s", own_folder(), target->name)};
    const struct place *place = places_find(&request->places, change.path);
    struct mark mark = mark_for(&request->places, change.path);
    const char *text = place ? place->without : change_read(change.path);
    if (!text) {
        change.origin = packaged_file(target->name);
        if (!change.origin || !(text = change_read(change.origin)))
            fail("the program of %s has been removed", target->name);
        mark.digest = digest_of(text);
    }
    examine(target->name, text, &mark);

    char *flags = text_replace(text_replace(request->options, ",", " --"), "%", "%%");
    char *prefix =
        text_format("%s run%s%s" END_OF_FLAGS, request->command, *flags ? " --" : "", flags);
    char *changed = NULL;
    for (char **line = lines_of(text), *value; *line; line++) {
        if ((value = line_value(*line, "Exec")) && *value) {
            const char *program = program_in(*line);
            *line = text_format("%.*s%s%s", (int)(program - *line), *line, prefix, program);
        }
        /* Or the desktop would ask D-Bus to start the program, and pass Exec by. */
        if (line_value(*line, "DBusActivatable"))
            *line = text_replace(*line, "true", "false");
        text_append(&changed, "%s", *line);
        if (text_starts_with(*line + strspn(*line, " \t\xef\xbb\xbf"), MAIN_GROUP))
            text_append(&changed, MARK_KEY "=%s\n", mark_write(mark));
    }
    change.text = changed;
    *ARRAY_APPEND(changes->each, changes->count) = change;
}
