/* Gathers the held blocks that have the same story: allocated, freed and held in the
 * same places. */
#ifndef MARKUS_COMMAND_GROUPS_H
#define MARKUS_COMMAND_GROUPS_H

#include "record.h"
#include "symbols.h"

/* What a group is likely to be, from the least worth reading. */
enum standing {
    FREED_AT_EXIT,  /* by a destructor, or what else exit runs */
    LIBRARY_MATTER, /* a library of the system has allocated it, freed it and holds it */
    PERHAPS_LEFT,   /* in a register or a mapping, */
    ON_A_STACK,     /* or a stack slot, which may never be read again */
    IN_A_VARIABLE,  /* a global, or a live heap block */
};

struct group {
    enum standing standing;
    uint64_t bytes, blocks;
    const struct held_block *example;    /* the largest */
    const struct finding_module *module; /* of a global holder, and otherwise NULL */
    const char *variable;                /* the linker's name for that global, or NULL */
};

/* Returns the groups, by their standing and then their size. */
struct group *groups_make(struct record *record, const struct symbols *symbols, size_t *count);

#endif
