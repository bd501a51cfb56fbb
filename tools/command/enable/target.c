#include "target.h"

#include <pwd.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/support.h"

#define BLANKS " \t\r\n"

enum { MARK_FORMAT = 1 };

const char *target_root = "";

static char *folder_from(const char *variable)
{
    const char *value = getenv(variable);
    return value && value[0] == '/' ? text_trim_end(text_format("%s", value), "/") : NULL;
}

char *folder_of_home(void)
{
    char *home = folder_from("HOME");
    const struct passwd *user = home ? NULL : getpwuid(geteuid());
    if (!home && !user)
        fail("cannot find your home folder; set HOME");
    return home ? home : text_format("%s", user->pw_dir);
}

char *folder_of_configuration(void)
{
    char *folder = folder_from("XDG_CONFIG_HOME");
    return folder ? folder : text_format("%s/.config", folder_of_home());
}

char *folder_of_data(void)
{
    char *folder = folder_from("XDG_DATA_HOME");
    return folder ? folder : text_format("%s/.local/share", folder_of_home());
}

char **folders_of_launchers(void)
{
    const char *chosen = getenv("XDG_DATA_DIRS");
    char *list = text_format("%s", chosen && *chosen ? chosen : "/usr/local/share:/usr/share");
    char **folders = NULL;
    size_t count = 0;
    *ARRAY_APPEND(folders, count) = text_format("%s/applications", folder_of_data());
    for (char *folder; (folder = strsep(&list, ":"));) {
        folder = text_format("%s%sapplications", folder, text_ends_with(folder, "/") ? "" : "/");
        if (folder[0] == '/' && strcmp(folder, folders[0]) != 0)
            *ARRAY_APPEND(folders, count) = folder;
    }
    return array_extend(folders, count, sizeof *folders);
}

bool targets_equal(const struct target *one, const struct target *other)
{
    return one->kind == other->kind && strcmp(one->name, other->name) == 0;
}

bool targets_have(const struct targets *targets, const struct target *target)
{
    for (size_t i = 0; i < targets->count; i++)
        if (targets_equal(&targets->each[i], target))
            return true;
    return false;
}

void targets_add(struct targets *targets, struct target target)
{
    if (!targets_have(targets, &target))
        *ARRAY_APPEND(targets->each, targets->count) = target;
}

const char *kind_in_words(enum kind kind)
{
    static const char *const words[] = {[LAUNCHER] = "launcher",
                                        [USER_UNIT] = "user unit",
                                        [SYSTEM_UNIT] = "system unit",
                                        [SESSION] = "session"};
    return words[kind];
}

char *target_in_arguments(const struct target *target)
{
    if (target->kind == SESSION)
        return text_format("--session");
    char *name = text_for_shell(target->name);
    if (target->kind == SYSTEM_UNIT && *target_root)
        return text_format("--root=%s %s", text_for_shell(target_root), name);
    if (target->kind == LAUNCHER)
        return name;
    return text_format("%s %s", target->kind == USER_UNIT ? "--user" : "--system", name);
}

const char *sudo_prefix(void)
{
    const char *caller = geteuid() == 0 ? getenv("SUDO_USER") : NULL;
    return caller && *caller && strcmp(caller, "root") != 0 ? "sudo " : "";
}

char *target_stem(const struct target *target)
{
    const char *dot = strrchr(target->name, '.');
    return dot ? text_format("%.*s", (int)(dot - target->name), target->name) : target->name;
}

bool target_is_called(const struct target *target, const char *typed)
{
    const char *stem = target_stem(target), *last = strrchr(stem, '.');
    /* org.gnome.Nautilus goes by its last part. */
    return strcasecmp(target->name, typed) == 0 || strcasecmp(stem, typed) == 0 ||
           (target->kind == LAUNCHER && last && strcasecmp(last + 1, typed) == 0);
}

const struct place *places_find(const struct places *places, const char *path)
{
    for (size_t i = 0; i < places->count; i++)
        if (strcmp(places->each[i].path, path) == 0)
            return &places->each[i];
    return NULL;
}

static bool is_ours_or_absent(const struct places *places, const char *path)
{
    struct stat status;
    if (lstat(path, &status) != 0)
        return true;
    for (size_t i = 0; i < places->count; i++) {
        const struct place *place = &places->each[i];
        if (!text_starts_with(place->path, path) || place->path[strlen(path)] != '/')
            continue;
        unsigned depth = 1;
        for (const char *at = place->path + strlen(path); *at; at++)
            depth += *at == '/';
        if (depth <= place->mark.made)
            return true;
    }
    return false;
}

struct mark mark_for(const struct places *places, const char *path)
{
    const struct place *place = places_find(places, path);
    if (place)
        return place->mark;
    /* A folder that we made for another file counts too, since either may be the last to go. */
    struct mark mark = {0};
    char *part = text_format("%s", path);
    for (char *slash; is_ours_or_absent(places, part) && (slash = strrchr(part, '/')); mark.made++)
        *slash = '\0';
    return mark;
}

char *mark_write(struct mark mark)
{
    return text_format("format=%d made=%u extra=%u digest=%u", MARK_FORMAT, mark.made, mark.extra,
                       mark.digest);
}

static unsigned field_of_mark(const char *line, const char *name, const char *path)
{
    const char *field = strstr(line, name);
    if (!field)
        fail("the mark in %s is damaged: it lacks '%s'; take markus's lines out by hand", path,
             name);
    return (unsigned)strtoul(field + strlen(name), NULL, 10);
}

struct mark mark_read(const char *line, const char *path)
{
    if (field_of_mark(line, "format=", path) != MARK_FORMAT)
        fail("%s was changed by a later version of markus", path);
    return (struct mark){field_of_mark(line, "made=", path), field_of_mark(line, "extra=", path),
                         field_of_mark(line, "digest=", path)};
}

char **lines_of(const char *text)
{
    char **lines = NULL;
    size_t count = 0;
    while (text && *text) {
        size_t length = strcspn(text, "\n");
        length += text[length] == '\n';
        *ARRAY_APPEND(lines, count) = text_format("%.*s", (int)length, text);
        text += length;
    }
    return array_extend(lines, count, sizeof *lines);
}

char *line_value(const char *line, const char *key)
{
    line += strspn(line, BLANKS);
    if (!text_starts_with(line, key))
        return NULL;
    line += strlen(key);
    line += strspn(line, BLANKS);
    if (*line++ != '=')
        return NULL;
    return text_trim_end(text_format("%s", line + strspn(line, BLANKS)), BLANKS);
}

char *text_replace(const char *text, const char *old, const char *replacement)
{
    char *result = NULL;
    for (const char *found; (found = strstr(text, old)); text = found + strlen(old))
        text_append(&result, "%.*s%s", (int)(found - text), text, replacement);
    text_append(&result, "%s", text);
    return result;
}
