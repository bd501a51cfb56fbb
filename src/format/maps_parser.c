#include "format/maps_parser.h"

#include <stdlib.h>
#include <string.h>

#include "format/text.h"

/* The fields of smaps that count a mapping's own pages. */
static const char *const own_page_fields[] = {
    "Anonymous:", "Swap:", "Private_Hugetlb:", "Shared_Hugetlb:"};
enum { OWN_PAGE_FIELDS = sizeof own_page_fields / sizeof *own_page_fields };

static int hex_digit(char letter)
{
    if (letter >= '0' && letter <= '9')
        return letter - '0';
    return letter >= 'a' && letter <= 'f' ? letter - 'a' + 10 : -1;
}

/* Reads a number and the character that must follow it. Returns what comes next, or NULL. */
static const char *read_hex(const char *text, char follower, uintptr_t *value)
{
    const char *first = text;
    for (*value = 0; hex_digit(*text) >= 0; text++)
        *value = *value << 4 | (uintptr_t)hex_digit(*text);
    bool sound = text > first && text - first <= 2 * (long)sizeof *value && *text == follower;
    return sound ? text + 1 : NULL;
}

static const char *skip_spaces(const char *text)
{
    while (*text == ' ')
        text++;
    return text;
}

/* start-end rwxp offset major:minor inode name */
static bool read_heading(const char *text, struct mapping *mapping)
{
    enum { RIGHTS = 4 };
    uintptr_t major, minor;
    if (!(text = read_hex(text, '-', &mapping->start)) ||
        !(text = read_hex(text, ' ', &mapping->end)) || strcspn(text, " ") != RIGHTS ||
        !text[RIGHTS])
        return false;
    const char *rights = text;
    if (!(text = read_hex(text + RIGHTS + 1, ' ', &mapping->offset)) ||
        !(text = read_hex(text, ':', &major)) || !(text = read_hex(text, ' ', &minor)))
        return false;

    size_t inode_length = strspn(text, "0123456789");
    const char *name = skip_spaces(text + inode_length);
    mapping->path = *name == '/' ? name : NULL;
    mapping->readable = rights[0] == 'r';
    mapping->writable = rights[1] == 'w';
    mapping->executable = rights[2] == 'x';
    mapping->shared = rights[3] == 's';
    mapping->anonymous = !major && !minor && inode_length == 1 && *text == '0';
    mapping->special = mapping->anonymous && text_starts_with(name, "[v");
    return inode_length && mapping->start < mapping->end;
}

static void hand_over(struct maps_parser *parser)
{
    if (!parser->pending.end)
        return;
    parser->pending.counted = parser->fields_seen == (1U << OWN_PAGE_FIELDS) - 1;
    parser->found(&parser->pending, parser->context);
    parser->mappings++;
    parser->pending.end = 0;
    parser->fields_seen = 0;
}

static void read_count(struct maps_parser *parser, const char *text, unsigned field)
{
    enum { MOST_DIGITS = 15, KIB = 1024 };
    size_t digits = strspn(text, "0123456789");
    if (!digits || digits > MOST_DIGITS || text[digits] != ' ')
        return;
    parser->pending.own_bytes += strtoul(text, NULL, 10) * KIB;
    parser->fields_seen |= 1U << field;
}

static void read_line(struct maps_parser *parser, const char *line)
{
    if (line[0] >= 'A' && line[0] <= 'Z') {
        for (unsigned i = 0; i < OWN_PAGE_FIELDS; i++)
            if (text_starts_with(line, own_page_fields[i]))
                read_count(parser, skip_spaces(line + strlen(own_page_fields[i])), i);
        /* A child has no DONTFORK mapping, zeros for WIPEONFORK, and may lose a hugetlb page. */
        if (text_starts_with(line, "VmFlags:"))
            parser->pending.copied =
                !strstr(line, " dc") && !strstr(line, " wf") && !strstr(line, " ht");
        return;
    }
    hand_over(parser);
    struct mapping mapping = {0};
    if (!read_heading(line, &mapping)) {
        parser->malformed = true;
        return;
    }
    if (mapping.path)
        mapping.path = memcpy(parser->pending_path, mapping.path, strlen(mapping.path) + 1);
    parser->pending = mapping;
}

void maps_parser_feed(struct maps_parser *parser, const char *text, size_t length)
{
    while (length) {
        const char *newline = memchr(text, '\n', length);
        size_t part = newline ? (size_t)(newline - text) : length;
        size_t room = sizeof parser->line - 1 - parser->length, kept = part < room ? part : room;
        memcpy(parser->line + parser->length, text, kept);
        parser->length += kept;
        if (!newline)
            return;
        parser->line[parser->length] = '\0';
        parser->length = 0;
        read_line(parser, parser->line);
        text += part + 1;
        length -= part + 1;
    }
}

bool maps_parser_finish(struct maps_parser *parser)
{
    hand_over(parser);
    return !parser->malformed && !parser->length;
}
