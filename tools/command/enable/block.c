#include "block.h"

#include <string.h>
#include <unistd.h>

#include "common/support.h"

#define BEGIN "# Begin markus"
#define END "# End markus"

struct parts {
    char *before, *heading, *ours, *after; /* `heading` is NULL if there is no block */
};

static bool is_ours(const char *line, const char *previous)
{
    return strstr(line, "LD_PRELOAD=") || strstr(line, "MARKUS_OPTIONS=") ||
           text_starts_with(line, BLOCK_REASON) || text_starts_with(previous, BLOCK_REASON) ||
           text_ends_with(line, ".desktop;\n");
}

static struct parts split(const char *text)
{
    struct parts parts = {text_format("%s", ""), NULL, text_format("%s", ""),
                          text_format("%s", "")};
    bool inside = false, has_end = strstr(text, "\n" END);
    for (char **line = lines_of(text); *line; line++) {
        if (!parts.heading && text_starts_with(*line, BEGIN)) {
            parts.heading = *line;
            inside = true;
        } else if (inside && text_starts_with(*line, END)) {
            inside = false;
        } else if (inside && is_ours(*line, line[-1])) {
            text_append(&parts.ours, "%s", *line);
        } else {
            inside &= has_end;
            text_append(parts.heading ? &parts.after : &parts.before, "%s", *line);
        }
    }
    return parts;
}

static char *with_block(struct parts parts, struct mark mark, const char *lines)
{
    if (*parts.before && !text_ends_with(parts.before, "\n")) {
        text_append(&parts.before, "\n");
        mark.extra = true;
    }
    return text_format("%s" BEGIN " ('markus disable' takes this out): %s\n%s" END "\n%s",
                       parts.before, mark_write(mark), lines, parts.after);
}

char *block_put(const char *text, struct mark mark, const char *lines)
{
    return with_block(split(text), mark, lines);
}

struct change *block_plan(const struct request *request, const char *path, const char *skeleton,
                          const char *lines, struct changes *changes)
{
    const char *text = change_read(path);
    struct change *change = ARRAY_APPEND(changes->each, changes->count);
    change->path = path;
    change->text = block_put(text ? text : skeleton, mark_for(&request->places, path), lines);
    return change;
}

void block_plan_first(const struct request *request, const char *path, const char *lines,
                      struct changes *changes)
{
    const struct place *place = places_find(&request->places, path);
    const char *text = place ? place->without : change_read(path);
    text = text ? text : "";
    int kept = text_starts_with(text, "#!") && strchr(text, '\n') ? strcspn(text, "\n") + 1 : 0;
    struct parts parts = {.before = text_format("%.*s", kept, text),
                          .after = text_format("%s", text + kept)};
    struct mark mark = {.made = mark_for(&request->places, path).made};
    *ARRAY_APPEND(changes->each, changes->count) =
        (struct change){.path = path, .text = with_block(parts, mark, lines)};
}

/* Up to whatever follows our own part of the value. */
static char *value_after(const char *lines, const char *start, const char *ends)
{
    const char *value = strstr(lines, start);
    if (!value)
        return NULL;
    value += strlen(start);
    value += *value == '"' || *value == '\'';
    return text_format("%.*s", (int)strcspn(value, ends), value);
}

struct place *block_find(struct target target, char *path, const char *skeleton,
                         struct places *places)
{
    const char *text = access(path, R_OK) == 0 ? file_read(path) : NULL;
    if (!text || !strstr(text, BEGIN))
        return NULL;
    struct parts parts = split(change_read(path));
    if (!parts.heading)
        return NULL;
    struct place place = {.target = target, .path = path, .mark = mark_read(parts.heading, path)};
    if (place.mark.extra && !*parts.after && text_ends_with(parts.before, "\n"))
        parts.before[strlen(parts.before) - 1] = '\0';
    place.without = text_format("%s%s", parts.before, parts.after);
    if (place.mark.made && strcmp(place.without, skeleton) == 0)
        place.without = NULL;
    place.needs = value_after(parts.ours, "LD_PRELOAD=", ":$\"' \n");
    place.options = value_after(parts.ours, "MARKUS_OPTIONS=", "$\"\n");
    if (place.options && target.kind != SESSION)
        place.options = text_replace(place.options, "%%", "%");
    *ARRAY_APPEND(places->each, places->count) = place;
    return &places->each[places->count - 1];
}
