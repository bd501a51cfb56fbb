#include "block.h"

#include <string.h>
#include <unistd.h>

#include "support.h"

#define BEGIN "# Begin markus"
#define END "# End markus"

struct parts {
    char *before, *heading, *ours, *after; /* `heading` is NULL if there is no block */
};

static bool is_ours(const char *line)
{
    return strstr(line, "LD_PRELOAD=") || strstr(line, "MARKUS_OPTIONS=");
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
        } else if (inside && is_ours(*line)) {
            text_append(&parts.ours, "%s", *line);
        } else {
            inside &= has_end;
            text_append(parts.heading ? &parts.after : &parts.before, "%s", *line);
        }
    }
    return parts;
}

void block_plan(const struct request *request, const char *path, const char *skeleton,
                const char *lines, struct changes *changes)
{
    const char *text = change_read(path);
    struct parts parts = split(text ? text : skeleton);
    struct mark mark = mark_for(&request->places, path);
    if (*parts.before && !text_ends_with(parts.before, "\n")) {
        text_append(&parts.before, "\n");
        mark.extra = true;
    }
    char *whole = text_format("%s" BEGIN " ('markus disable' takes this out): %s\n%s" END "\n%s",
                              parts.before, mark_write(mark), lines, parts.after);
    *ARRAY_APPEND(changes->each, changes->count) = (struct change){.path = path, .text = whole};
}

/* Up to whatever follows our own part of the value. */
static char *value_after(const char *lines, const char *start, const char *ends)
{
    const char *value = strstr(lines, start);
    if (!value)
        return NULL;
    value += strlen(start);
    value += *value == '"';
    return text_format("%.*s", (int)strcspn(value, ends), value);
}

void block_find(struct target target, char *path, const char *skeleton, struct places *places)
{
    const char *text = access(path, R_OK) == 0 ? file_read(path) : NULL;
    if (!text || !strstr(text, BEGIN))
        return;
    struct parts parts = split(change_read(path));
    if (!parts.heading)
        return;
    struct place place = {.target = target, .path = path, .mark = mark_read(parts.heading, path)};
    if (place.mark.extra && !*parts.after && text_ends_with(parts.before, "\n"))
        parts.before[strlen(parts.before) - 1] = '\0';
    place.without = text_format("%s%s", parts.before, parts.after);
    if (place.mark.made && strcmp(place.without, skeleton) == 0)
        place.without = NULL;
    place.needs = value_after(parts.ours, "LD_PRELOAD=", ":$\" \n");
    place.options = value_after(parts.ours, "MARKUS_OPTIONS=", "$\"\n");
    if (place.options && target.kind != SESSION)
        place.options = text_replace(place.options, "%%", "%");
    *ARRAY_APPEND(places->each, places->count) = place;
}
