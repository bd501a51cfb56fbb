#include "pattern.h"

#include <ctype.h>
#include <fnmatch.h>
#include <regex.h>
#include <stdlib.h>
#include <string.h>

#include "common/support.h"

/* What stands before a name in the reports of markus, gdb and the sanitizers, and in valgrind's
 * suppressions. */
#define PREAMBLE                                                                            \
    "^(#[0-9]+ +)?((at |by )?0x[0-9a-fA-F]+:? +(in +)?)?((held by )?the global +|\\?\\? +|" \
    "(fun|obj|src): *)?"
#define LINE_OR_OFFSET "(:([0-9]+)(:[0-9]+)?|\\+0x([0-9a-fA-F]+))"
#define NAME_AND_PLACE "^(.*[^ ]) +\\(([^():]+)" LINE_OR_OFFSET "\\)$"
#define PLACE_ALONE "^()\\(?([^():]+)" LINE_OR_OFFSET "\\)?$"
#define VARIABLE "^([^+ ]+)(\\+[0-9]+)?( \\([^()]+\\))?$" /* as in "recent+8 (editor)" */

enum { PART_NAME = 1, PART_PATH, PART_LINE = 4, PART_OFFSET = 6, PARTS };

static bool has_form(const char *text, const char *form, regmatch_t parts[static PARTS])
{
    regex_t compiled;
    if (regcomp(&compiled, form, REG_EXTENDED) != 0)
        fail("out of memory");
    bool found = regexec(&compiled, text, PARTS, parts, 0) == 0;
    regfree(&compiled);
    return found;
}

static char *part_of(const char *text, regmatch_t part)
{
    return text_format("%.*s", (int)(part.rm_eo - part.rm_so), text + part.rm_so);
}

/* As in AddressSanitizer's files, only *, ^ and $ are special. */
static char *as_wildcard(const char *text, const char *margin)
{
    char *wildcard = text_format("%s", *text == '^' ? "" : margin);
    for (text += *text == '^'; *text && strcmp(text, "$") != 0; text++)
        text_append(&wildcard, "%s%c", strchr("?[\\", *text) ? "\\" : "", *text);
    text_append(&wildcard, "%s", *text ? "" : margin);
    return wildcard;
}

static bool is_of_a_word(char letter)
{
    return isalnum((unsigned char)letter) || letter == '_';
}

/* Leaves a blank only between two words, since people space "f(int, char *)" in many ways. */
static char *tighten(char *name)
{
    char *kept = name;
    for (const char *at = name; *at; at++)
        if (*at != ' ' || (kept > name && is_of_a_word(kept[-1]) && is_of_a_word(at[1])))
            *kept++ = *at;
    *kept = '\0';
    return name;
}

/* LLVM's tools, and so the sanitizers, spell two things otherwise than our reports do. */
static char *respell(char *name)
{
    static const struct {
        const char *form, *before, *after;
    } spellings[] = {
        {"'lambda[0-9]*'\\(([^()]*)\\)", "{lambda(", ")#*}"},
        {" \\((\\.[a-z][a-z0-9._]*)\\)", " [clone ", "]"},
    };
    regmatch_t parts[PARTS];
    for (size_t i = 0; i < COUNT_OF(spellings); i++) {
        while (has_form(name, spellings[i].form, parts)) {
            SCOPED char *old = name, *inner = part_of(name, parts[1]);
            name = text_format("%.*s%s%s%s%s", parts[0].rm_so, old, spellings[i].before, inner,
                               spellings[i].after, old + parts[0].rm_eo);
        }
    }
    return name;
}

static void set_name(struct pattern *pattern, char *name)
{
    name = respell(name);
    if (*tighten(name)) {
        pattern->name = as_wildcard(name, "*");
        pattern->whole_name = as_wildcard(name, "");
    }
    free(name);
}

static const char *without_dots(const char *path)
{
    while (text_starts_with(path, "./") || text_starts_with(path, "../"))
        path = strchr(path, '/') + 1;
    return path;
}

struct pattern pattern_read(const char *text)
{
    struct pattern pattern = {.literal = as_wildcard(text, "*")};
    regmatch_t parts[PARTS];
    size_t length = strlen(text);
    bool quoted = length > 2 && strchr("\"'`", *text) && text[length - 1] == *text;
    SCOPED char *bare = text_format("%.*s", (int)(length - 2 * quoted), text + quoted);
    const char *rest = bare + (has_form(bare, PREAMBLE, parts) ? parts[0].rm_eo : 0);
    if (*rest == ':') /* that was a namespace */
        rest = bare;
    if (has_form(rest, NAME_AND_PLACE, parts) || has_form(rest, PLACE_ALONE, parts)) {
        SCOPED char *path = part_of(rest, parts[PART_PATH]);
        set_name(&pattern, part_of(rest, parts[PART_NAME]));
        pattern.path = as_wildcard(without_dots(path), "");
        if (parts[PART_LINE].rm_so >= 0)
            pattern.line = strtoul(rest + parts[PART_LINE].rm_so, NULL, 10);
        else
            pattern.offset = strtoull(rest + parts[PART_OFFSET].rm_so, NULL, 16);
    } else if (strstr(bare, "the global ") && has_form(rest, VARIABLE, parts)) {
        set_name(&pattern, part_of(rest, parts[PART_NAME]));
    } else {
        const char *name = without_dots(rest);
        set_name(&pattern, text_format("%s%s", name == rest ? "" : "/", name));
    }
    return pattern;
}

/* As it is, without the arguments of templates, without their brackets too, and as a call. */
static bool fits_some_spelling(const char *wildcard, const char *name, int flags)
{
    SCOPED char *spelling = tighten(text_format("%s", name));
    bool fits = fnmatch(wildcard, spelling, flags) == 0;
    symbols_drop_template_arguments(spelling);
    fits |= fnmatch(wildcard, spelling, flags) == 0;
    for (char *brackets; (brackets = strstr(spelling, "<>"));)
        memmove(brackets, brackets + 2, strlen(brackets + 2) + 1);
    fits |= fnmatch(wildcard, spelling, flags) == 0;
    if (!strpbrk(spelling, "(/")) {
        text_append(&spelling, "()");
        fits |= fnmatch(wildcard, spelling, flags) == 0;
    }
    return fits;
}

static bool fits_name_part(const struct pattern *pattern, const char *name, enum fit fit, int flags)
{
    return name && pattern->name &&
           fits_some_spelling(fit == FIT_PART ? pattern->name : pattern->whole_name, name, flags);
}

bool pattern_fits_name(const struct pattern *pattern, const char *name, enum fit fit, int flags)
{
    return (name && fit == FIT_PART && fnmatch(pattern->literal, name, flags) == 0) ||
           (!pattern->path && fits_name_part(pattern, name, fit, flags));
}

static bool path_ends_in(const char *path, const char *wildcard, int flags)
{
    for (; path; path = strchr(path, '/') ? strchr(path, '/') + 1 : NULL)
        if (fnmatch(wildcard, path, flags) == 0)
            return true;
    return false;
}

/* Reports of bugs show the offset of the call, and those of dangling pointers the byte after. */
static bool fits_place(const struct pattern *pattern, const struct call_site *site,
                       const struct source_line *line, int flags)
{
    if (pattern->line)
        return line->line == pattern->line && path_ends_in(line->file, pattern->path, flags);
    return site->module && site->address - site->module->bias - pattern->offset <= 1 &&
           path_ends_in(site->module->path, pattern->path, flags);
}

bool pattern_fits_site(const struct pattern *pattern, const struct call_site *site, enum fit fit,
                       int flags)
{
    /* A module's folders count only if the pattern has some. */
    const char *module = site->module && fit == FIT_PART ? site->module->path : NULL;
    if (module &&
        (pattern_fits_name(pattern, path_name(module), fit, flags) ||
         (strchr(pattern->literal, '/') && pattern_fits_name(pattern, module, fit, flags))))
        return true;
    for (const struct source_line *line = site->lines; line < site->lines + site->line_count;
         line++)
        if (pattern_fits_name(pattern, line->function, fit, flags) ||
            (fit == FIT_PART && pattern_fits_name(pattern, line->file, fit, flags)) ||
            (pattern->path && fits_place(pattern, site, line, flags) &&
             (!pattern->name || fits_name_part(pattern, line->function, FIT_PART, flags))))
            return true;
    return false;
}
