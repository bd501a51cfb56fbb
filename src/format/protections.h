/* Sets of protections, and the ELF note in which each compiled object names its own. The plugin
 * writes the note. The library and the command read it. */
#ifndef MARKUS_FORMAT_PROTECTIONS_H
#define MARKUS_FORMAT_PROTECTIONS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum protection {
#define PROTECTION(name, summary) PROTECTION_##name,
#include "protections.def"
#undef PROTECTION
    PROTECTION_COUNT
};

#define PROTECT(name) (1u << PROTECTION_##name)

struct protection_info {
    const char *name;
    const char *summary;
};

extern const struct protection_info protection_table[PROTECTION_COUNT];

/* The type is the version of this layout. */
struct protection_note {
    uint32_t owner_bytes, contents_bytes, type;
    char owner[8];
    uint32_t protections;
};

#define PROTECTION_NOTE(protections)                                \
    {                                                               \
        sizeof "markus", sizeof(uint32_t), 2, "markus", protections \
    }

/* The union of the sets that are named in `notes`, the contents of a PT_NOTE segment. */
unsigned protections_in_notes(const void *notes, size_t size);

enum { ALL_PROTECTIONS = (1 << PROTECTION_COUNT) - 1 };

/* Reads a list of names, or "all", as people type it. If a word is neither, `unknown` gets its
 * start and `unknown_length` is not 0. */
struct protections_read {
    unsigned protections;
    const char *unknown;
    int unknown_length;
};
struct protections_read protections_parse(const char *list, size_t length);

enum { PROTECTIONS_TEXT_BYTES = 64 };

/* Writes a set as "pools,tags", and returns `text`. */
char *protections_text(unsigned protections, char text[PROTECTIONS_TEXT_BYTES]);

#endif
