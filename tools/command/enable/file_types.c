#include "file_types.h"

#include <string.h>
#include <unistd.h>

#include "block.h"
#include "common/support.h"

#define SKELETON "[MIME Cache]\n"

static char *cache_in(const char *folder)
{
    return text_format("%s/mimeinfo.cache", folder);
}

static char *own_cache(void)
{
    return cache_in(*folders_of_launchers());
}

static bool lists(const char *text, const char *name)
{
    return text &&
           (strstr(text, text_format("=%s;", name)) || strstr(text, text_format(";%s;", name)));
}

/* Adds the launchers that a cache has for a type, as "a.desktop;b.desktop;". */
static void add_handlers(char **handlers, const char *cache, const char *type)
{
    const char *line = cache ? strstr(cache, text_format("\n%s=", type)) : NULL;
    if (line) {
        line = strchr(line, '=') + 1;
        text_append(handlers, "%.*s", (int)strcspn(line, "\r\n"), line);
    }
}

struct copies {
    struct targets listed;
    const char *leaving; /* one that is about to be removed, or "" */
};

static bool is_copy(const struct copies *copies, char *name)
{
    return targets_have(&copies->listed, &(struct target){LAUNCHER, name, NULL});
}

/* A launcher of the user's own hides the package's, with its types. */
static bool is_hidden(const struct copies *copies, char *name)
{
    return !is_copy(copies, name) && strcmp(name, copies->leaving) != 0 &&
           access(text_format("%s/%s", *folders_of_launchers(), name), F_OK) == 0;
}

/* The first in the list is the default, so those that came before a copy are repeated before it. */
static char *line_for(const char *type, const char *own, char **packaged,
                      const struct copies *copies)
{
    char *line = text_format("%s=", type), *others = NULL;
    add_handlers(&line, own, type);
    for (; *packaged; packaged++)
        add_handlers(&others, *packaged, type);
    int length = (int)strlen(line);
    for (char *name; (name = strsep(&others, ";"));) {
        if (!*name || lists(line, name) || is_hidden(copies, name))
            continue;
        text_append(&line, "%s;", name);
        if (is_copy(copies, name))
            length = (int)strlen(line);
    }
    return text_format("%.*s\n", length, line);
}

/* What to add to `own`, the user's cache without our lines. A later line replaces an earlier. */
static char *lines_for(const char *own, const struct copies *copies)
{
    char **packaged = NULL, *lines = text_format("\n");
    size_t count = 0;
    for (char **folder = folders_of_launchers() + 1; *folder; folder++)
        if (access(cache_in(*folder), R_OK) == 0)
            *ARRAY_APPEND(packaged, count) = file_read(cache_in(*folder));
    packaged = array_extend(packaged, count, sizeof *packaged);
    for (char **cache = packaged; *cache; cache++)
        for (char **line = lines_of(*cache); *line; line++)
            for (size_t i = 0; i < copies->listed.count; i++) {
                char *type = text_format("%.*s", (int)strcspn(*line, "="), *line);
                if (lists(*line, copies->listed.each[i].name) &&
                    !strstr(lines, text_format("\n%s=", type)))
                    text_append(&lines, "%s", line_for(type, own, packaged, copies));
            }
    return lines + 1;
}

static struct targets copies_but(const struct places *places, const struct target *left_out)
{
    struct targets copies = {0};
    for (const struct place *place = places->each; place < places->each + places->count; place++)
        if (place->target.kind == LAUNCHER && !place->is_aid && place->mark.made &&
            !targets_equal(&place->target, left_out))
            targets_add(&copies, place->target);
    return copies;
}

/* The cache as a place, with `without` as it would be without any of our lines. */
static struct place read_cache(void)
{
    struct places found = {0};
    const struct place *place = block_find((struct target){0}, own_cache(), SKELETON, &found);
    return place ? *place : (struct place){.path = own_cache(), .without = file_read(own_cache())};
}

void file_types_plan(const struct target *target, const struct request *request,
                     struct changes *changes)
{
    struct targets copies = copies_but(&request->places, target);
    targets_add(&copies, *target);
    const char *lines = lines_for(read_cache().without, &(struct copies){copies, ""});
    if (lists(lines, target->name))
        block_plan(request, own_cache(), SKELETON, lines, changes)->is_derived = true;
}

/* update-desktop-database writes the cache anew, with the copies and without our mark. */
static char *without_name(const char *cache, const char *name)
{
    char *kept = NULL;
    for (char **line = lines_of(cache); *line; line++) {
        char *rest = text_replace(*line, text_format("=%s;", name), "=");
        rest = text_replace(rest, text_format(";%s;", name), ";");
        text_append(&kept, "%s", text_ends_with(rest, "=\n") ? "" : rest);
    }
    return kept;
}

void file_types_find_places(struct places *places)
{
    const char *text = file_read(own_cache());
    struct targets copies = copies_but(places, &(struct target){.kind = SESSION});
    for (const struct target *copy = copies.each; copy < copies.each + copies.count; copy++) {
        if (!lists(text, copy->name))
            continue;
        struct place place = read_cache();
        bool leaves = !places_find(places, copy->source)->without;
        struct copies others = {copies_but(places, copy), leaves ? copy->name : ""};
        bool is_marked = !place.without || strcmp(place.without, text) != 0;
        if (!is_marked && leaves)
            place.without = without_name(place.without, copy->name);
        const char *lines = lines_for(place.without, &others);
        if (*lines && is_marked)
            place.without = block_put(text, place.mark, lines);
        place.target = *copy;
        place.is_aid = true;
        *ARRAY_APPEND(places->each, places->count) = place;
    }
}

bool file_types_are_lost(const struct target *target)
{
    bool had = false;
    for (char **folder = folders_of_launchers() + 1; *folder; folder++)
        had |= lists(file_read(cache_in(*folder)), target->name);
    return had && !lists(file_read(own_cache()), target->name);
}
