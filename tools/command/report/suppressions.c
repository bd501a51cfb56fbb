#include "suppressions.h"

#include <ctype.h>
#include <errno.h>
#include <fnmatch.h>
#include <string.h>

#include "common/support.h"

#define BLANKS " \t"
#define DANGLING "dangling"
#define ANY_KIND "*"

/* Each kind, and then what the reports of markus and of AddressSanitizer also call it. */
static const char *const kinds[][3] = {
    {"use-after-free", "likely-use-after-free", "heap-use-after-free"},
    {"double-free"},
    {"invalid-free", "bad-free"},
    {DANGLING, "dangling-pointer", "dangling-pointers"},
    {ANY_KIND},
};

/* The length of the start of `text` that says `words`, or 0. Letter case, and what stands between
 * words, make no difference. */
static size_t length_saying(const char *text, const char *words)
{
    const char *at = text;
    for (; *words; at++, words++) {
        at += strspn(at, BLANKS "-_");
        words += *words == '-';
        if (tolower((unsigned char)*at) != *words)
            return 0;
    }
    return !*at || strchr(BLANKS ":=", *at) ? (size_t)(at - text) : 0;
}

/* The kind with which `text` begins, or NULL. */
static const char *kind_in(const char *text, size_t *length)
{
    const char *kind = NULL;
    *length = 0;
    for (size_t i = 0; i < COUNT_OF(kinds); i++) {
        for (size_t j = 0; j < COUNT_OF(*kinds) && kinds[i][j]; j++) {
            if (length_saying(text, kinds[i][j]) > *length) {
                *length = length_saying(text, kinds[i][j]);
                kind = kinds[i][0];
            }
        }
    }
    return kind;
}

static bool is_frame_number(const char *text)
{
    size_t digits = *text == '#' ? strspn(text + 1, "0123456789") : 0;
    return digits && text[1 + digits] == ' ';
}

/* A lambda's name may contain '#', but not after a blank. */
static bool starts_comment(const char *text)
{
    return *text == '#' || *text == ';' || text_starts_with(text, "//");
}

static char *without_comment(char *pattern)
{
    for (char *at = pattern + 1; *pattern && *at; at++)
        if (strchr(BLANKS, at[-1]) && starts_comment(at))
            at[-1] = '\0';
    return text_trim(pattern);
}

static void add_rule(struct suppressions *suppressions, char *line, size_t number)
{
    const char *path = suppressions->path;
    size_t length = length_saying(line, "summary"); /* the last line of a report */
    line = text_trim(line + length + (length && line[length] == ':'));
    const char *kind = kind_in(line, &length);
    if (!kind && strchr(line, ':'))
        fail("%s:%zu: unknown kind '%s'; expected use-after-free, double-free, invalid-free, "
             "dangling or *, before a colon and the pattern",
             path, number, text_make_printable(text_trim(strsep(&line, ":"))));
    char *text = text_trim(line + length);
    text = text_trim(text +
                     (text_starts_with(text, "in ") ? strlen("in") : *text == ':' || *text == '='));
    if (!kind || !*text ||
        (strchr(BLANKS, text[-1]) && starts_comment(text) && !is_frame_number(text)))
        fail("%s:%zu: expected KIND:PATTERN, such as use-after-free:close_file", path, number);
    text = text_format("%s", without_comment(text));
    *ARRAY_APPEND(suppressions->rules, suppressions->count) =
        (struct suppression){kind, text, number, .pattern = pattern_read(text)};
}

void suppressions_read(struct suppressions *suppressions, const char *path)
{
    SCOPED char *text = file_read(path);
    if (!text)
        fail("cannot read %s: %s", path, strerror(errno));
    if (text_starts_with(text, "\xff\xfe") || text_starts_with(text, "\xfe\xff"))
        fail("cannot read %s: it is UTF-16, and must be UTF-8", path);
    suppressions->path = path;
    text_blank_out_invisibles(text);
    char *rest = text, *line;
    for (size_t number = 1; (line = text_take_line(&rest)); number++) {
        line = text_trim(line);
        if (is_frame_number(line) && strstr(line, " (/"))
            warning("%s:%zu: this frame counts as a comment; put its kind first, as in "
                    "use-after-free:FRAME",
                    path, number);
        if (*line && !starts_comment(line))
            add_rule(suppressions, line, number);
    }
}

/* A name, or else a site. */
struct subject {
    const char *name;
    const struct call_site *site;
    enum fit fit;
};

static bool fits(const struct suppression *rule, const struct subject *subject, int flags)
{
    return subject->site ? pattern_fits_site(&rule->pattern, subject->site, subject->fit, flags)
                         : pattern_fits_name(&rule->pattern, subject->name, subject->fit, flags);
}

static bool match(const struct suppressions *suppressions, const char *words,
                  const struct subject *subject)
{
    size_t length;
    const char *kind = kind_in(words, &length);
    bool matched = false;
    for (size_t i = 0; i < suppressions->count; i++) {
        struct suppression *rule = &suppressions->rules[i];
        if (!fits(rule, subject, FNM_CASEFOLD))
            continue;
        bool of_kind = strcmp(rule->kind, ANY_KIND) == 0 || (kind == rule->kind && !words[length]);
        if (of_kind && fits(rule, subject, 0))
            matched = rule->used = true;
        else if (!rule->near_miss)
            rule->near_miss = of_kind ? text_format("a name differs from it only in letter case")
                                      : text_format("it fits a finding of another kind: %s", words);
    }
    return matched;
}

static bool match_trace(const struct suppressions *suppressions, const char *kind,
                        struct symbols *symbols, const struct trace *trace, enum fit fit)
{
    bool matched = false;
    for (size_t i = 0; suppressions->count && i < trace->depth; i++)
        matched |= match(suppressions, kind,
                         &(struct subject){.site = symbols_site(symbols, trace, i), .fit = fit});
    return matched;
}

static bool match_holder(const struct suppressions *suppressions, const char *kind,
                         struct symbols *symbols, const struct finding_holder *holder, enum fit fit)
{
    const struct finding_module *module = finding_module(symbols->finding, holder->at);
    const char *variable = symbols_variable(symbols, holder->at, &(uint64_t){0});
    bool matched = match(suppressions, kind, &(struct subject){variable, .fit = fit});
    if (module && fit == FIT_PART)
        matched |=
            match(suppressions, kind, &(struct subject){path_name(module->path), .fit = fit});
    return match_trace(suppressions, kind, symbols, &holder->trace, fit) || matched;
}

bool suppressions_match_bug(const struct suppressions *suppressions, struct symbols *symbols)
{
    const struct finding *bug = symbols->finding;
    char kind[FINDING_KIND_BYTES];
    finding_kind(bug, kind);
    bool matched = match_trace(suppressions, kind, symbols, &bug->here, FIT_PART);
    matched |= match_trace(suppressions, kind, symbols, &bug->freed, FIT_PART);
    matched |= match_trace(suppressions, kind, symbols, &bug->allocated, FIT_PART);
    for (size_t i = 0; i < bug->holder_count; i++)
        matched |= match_holder(suppressions, kind, symbols, &bug->holders[i], FIT_WHOLE);
    return matched;
}

bool suppressions_match_held(const struct suppressions *suppressions, struct symbols *symbols,
                             const struct held_block *block)
{
    bool matched = match_holder(suppressions, DANGLING, symbols, &block->holder, FIT_PART);
    matched |= match_trace(suppressions, DANGLING, symbols, &block->allocated, FIT_PART);
    return match_trace(suppressions, DANGLING, symbols, &block->freed, FIT_PART) || matched;
}

/* One file may serve both tools. A rule for the other is mentioned only if it may have been meant
 * for something that is being shown. */
static bool is_unused(const struct suppression *rule, enum record_kind purpose, bool found)
{
    return !rule->used && ((rule->near_miss && found) || strcmp(rule->kind, ANY_KIND) == 0 ||
                           (strcmp(rule->kind, DANGLING) == 0) == (purpose == RECORD_OF_DANGLING));
}

/* NULL if it seems that the bug was simply not met. */
static const char *likely_cause(const struct suppression *rule)
{
    if (rule->near_miss)
        return rule->near_miss;
    if (strstr(rule->text, ".*") || strstr(rule->text, ".+") || strpbrk(rule->text, "?\\"))
        return "it is no regular expression: only *, ^ and $ are special";
    if (!strpbrk(rule->text, "(<") && !rule->pattern.path && strpbrk(rule->text, ",;|" BLANKS))
        return "if it is a list, give each pattern a line of its own";
    return rule->pattern.path ? "the place must fit exactly, and may have moved" : NULL;
}

void suppressions_write_unused(FILE *out, const struct suppressions *suppressions,
                               enum record_kind purpose, bool found)
{
    for (size_t i = 0; i < suppressions->count; i++) {
        const struct suppression *rule = &suppressions->rules[i];
        if (!is_unused(rule, purpose, found))
            continue;
        SCOPED char *line = text_format("%s:%zu: unused suppression %s:%s", suppressions->path,
                                        rule->line, rule->kind, rule->text);
        if (likely_cause(rule))
            text_append(&line, "; %s", likely_cause(rule));
        fprintf(out, "markus: %s\n", text_make_printable(line));
    }
}

void suppressions_json_unused(struct json *json, const struct suppressions *suppressions,
                              enum record_kind purpose, bool found)
{
    json_open(json, "unused_suppressions", '[');
    for (size_t i = 0; i < suppressions->count; i++) {
        const struct suppression *rule = &suppressions->rules[i];
        if (!is_unused(rule, purpose, found))
            continue;
        json_open(json, NULL, '{');
        json_number(json, "line", rule->line);
        json_text(json, "kind", rule->kind);
        json_text(json, "pattern", rule->text);
        json_text(json, "cause", likely_cause(rule));
        json_close(json, '}');
    }
    json_close(json, ']');
}
