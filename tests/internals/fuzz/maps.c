/* libFuzzer target for the reader of /proc/PID/maps and smaps. How the text is cut into pieces
 * makes no difference, and a text that is accepted has lost no mapping. */
#include "../unit/unit.h"
#include "format/maps_parser.h"

#include <string.h>

static void digest_mapping(const struct mapping *mapping, void *digest)
{
    expect(mapping->start < mapping->end);
    uint64_t fields[] = {mapping->start,     mapping->end,        mapping->readable,
                         mapping->writable,  mapping->executable, mapping->shared,
                         mapping->anonymous, mapping->special,    mapping->counted};
    *(uint64_t *)digest += mapping->offset + (mapping->path ? strlen(mapping->path) : 0);
    for (size_t i = 0; i < sizeof fields / sizeof *fields; i++)
        *(uint64_t *)digest = *(uint64_t *)digest * 1000003 + fields[i];
}

static size_t count_headings(const char *text, size_t size)
{
    size_t headings = 0;
    for (size_t i = 0; i < size; i++)
        headings += (i == 0 || text[i - 1] == '\n') && (text[i] < 'A' || text[i] > 'Z');
    return headings;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    const char *text = (const char *)data;
    uint64_t digests[2] = {0};
    struct maps_parser whole = {.found = digest_mapping, .context = &digests[0]};
    struct maps_parser cut = {.found = digest_mapping, .context = &digests[1]};
    maps_parser_feed(&whole, text, size);
    random_state = size;
    for (size_t at = 0, piece; at < size; at += piece) {
        piece = 1 + below(size - at < 200 ? size - at : 200);
        maps_parser_feed(&cut, text + at, piece);
    }
    bool accepted = maps_parser_finish(&whole);
    expect(maps_parser_finish(&cut) == accepted && digests[0] == digests[1]);
    expect(!accepted || whole.mappings == count_headings(text, size));
    return 0;
}
