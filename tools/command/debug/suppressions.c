#include "suppressions.h"

#include <ctype.h>
#include <errno.h>
#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>

#include "support.h"

#define BLANKS " \t\r"
#define BYTE_ORDER_MARK "\xef\xbb\xbf"
#define ANY_KIND "*"

static const char *const kinds[] = {"use-after-free", "double-free", "invalid-free", "dangling",
                                    ANY_KIND};

static char *trim(char *text)
{
    text += strspn(text, BLANKS);
    for (size_t length = strlen(text); length && strchr(BLANKS, text[length - 1]);)
        text[--length] = '\0';
    return text;
}

/* Letter case, and what stands between words, make no difference. */
static bool same_words(const char *a, const char *b)
{
    for (;; a++, b++) {
        a += strspn(a, BLANKS "-_");
        b += strspn(b, BLANKS "-_");
        if (!*a || tolower((unsigned char)*a) != tolower((unsigned char)*b))
            return !*a && !*b;
    }
}

/* As in AddressSanitizer's files, only *, ^ and $ are special, and a part of a name is enough. */
static char *as_wildcard(const char *pattern)
{
    char *wildcard = text_format("%s", *pattern == '^' ? "" : "*");
    for (pattern += *pattern == '^'; *pattern && strcmp(pattern, "$") != 0; pattern++)
        text_append(&wildcard, "%s%c", strchr("?[\\", *pattern) ? "\\" : "", *pattern);
    text_append(&wildcard, "%s", *pattern ? "" : "*");
    return wildcard;
}

static void add_rule(struct suppressions *suppressions, char *line, const char *path, size_t number)
{
    const char *kind = trim(strsep(&line, ":"));
    if (!line || !*(line = trim(line)))
        fail("%s:%zu: expected KIND:PATTERN, such as use-after-free:close_file", path, number);
    for (size_t i = 0; i < COUNT_OF(kinds); i++) {
        if (same_words(kind, kinds[i])) {
            *ARRAY_APPEND(suppressions->rules, suppressions->count) =
                (struct suppression){text_format("%s", kinds[i]), as_wildcard(line)};
            return;
        }
    }
    fail("%s:%zu: unknown kind '%s'; expected use-after-free, double-free, invalid-free, dangling "
         "or *",
         path, number, kind);
}

void suppressions_read(struct suppressions *suppressions, const char *path)
{
    char *text = file_read(path);
    if (!text)
        fail("cannot read %s: %s", path, strerror(errno));
    if (text_starts_with(text, "\xff\xfe") || text_starts_with(text, "\xfe\xff"))
        fail("cannot read %s: it is UTF-16, and must be UTF-8", path);
    char *rest = text + (text_starts_with(text, BYTE_ORDER_MARK) ? strlen(BYTE_ORDER_MARK) : 0);
    for (size_t number = 1; rest; number++) {
        size_t length = strcspn(rest, "\r\n");
        bool two_bytes = text_starts_with(rest + length, "\r\n");
        char *line = strsep(&rest, "\r\n");
        rest += two_bytes;
        /* A lambda's name may contain the sign, but not after a blank. */
        char *sign = strchr(line, '#');
        while (sign && sign > line && !strchr(BLANKS, sign[-1]))
            sign = strchr(sign + 1, '#');
        if (sign)
            *sign = '\0';
        if (*trim(line))
            add_rule(suppressions, line, path, number);
    }
    free(text);
}

bool suppressions_match(const struct suppressions *suppressions, const char *kind, const char *name)
{
    for (size_t i = 0; name && i < suppressions->count; i++) {
        const struct suppression *rule = &suppressions->rules[i];
        if ((strcmp(rule->kind, ANY_KIND) == 0 || same_words(rule->kind, kind)) &&
            fnmatch(rule->pattern, name, 0) == 0)
            return true;
    }
    return false;
}

bool suppressions_match_frames(const struct suppressions *suppressions, const char *kind,
                               const struct symbols *symbols, const uint64_t *frames, size_t most)
{
    for (size_t i = 0; suppressions->count && i < most && frames[i]; i++) {
        const struct call_site *site = symbols_site(symbols, frames[i]);
        if (site->module && suppressions_match(suppressions, kind, path_name(site->module->path)))
            return true;
        for (size_t j = 0; j < site->line_count; j++)
            if (suppressions_match(suppressions, kind, site->lines[j].function) ||
                suppressions_match(suppressions, kind, site->lines[j].file))
                return true;
    }
    return false;
}
