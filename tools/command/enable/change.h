/* Changes to files: planned first, then shown and made. */
#ifndef MARKUS_COMMAND_CHANGE_H
#define MARKUS_COMMAND_CHANGE_H

#include <stdbool.h>
#include <stddef.h>

struct change {
    const char *path;
    const char *text;   /* NULL to remove the file */
    const char *origin; /* the file that it is an altered copy of, or NULL */
    unsigned made;      /* as in struct mark: what to remove with the file, if empty */
    bool is_program;    /* a new file is made executable */
    bool is_derived;    /* its lines would tell the user nothing */
};

struct changes {
    struct change *each;
    size_t count;
    const char *condition; /* what the protection depends on, as after "only if"; or NULL */
};

/* A file's text, or NULL if there is no such file. Fails if it could not be written back whole. */
char *change_read(const char *path);

/* Says what differs, line by line. Refuses before the first change if one would not be allowed.
 * Returns false if the files are as wanted already. */
bool changes_make(const struct changes *changes, bool dry_run);

#endif
