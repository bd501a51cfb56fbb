/* The part of a suppression after its kind: a name with wildcards, or what a report shows of a
 * frame. */
#ifndef MARKUS_COMMAND_PATTERN_H
#define MARKUS_COMMAND_PATTERN_H

#include "symbols.h"

struct pattern {
    char *literal; /* all of it as a wildcard, for fnmatch */

    /* The same text, taken apart. A frame must fit each part that is not NULL. */
    char *name, *whole_name; /* wildcards, for part of a name and for all of it */
    char *path;              /* the end of that of a file or, with an offset, of a module */
    unsigned long line;
    uint64_t offset;
};

/* FIT_WHOLE is for what points to a block, which is only chance company of the bug. */
enum fit { FIT_PART, FIT_WHOLE };

struct pattern pattern_read(const char *text);

/* `name` may be NULL. `flags` are fnmatch's. */
bool pattern_fits_name(const struct pattern *pattern, const char *name, enum fit fit, int flags);
bool pattern_fits_site(const struct pattern *pattern, const struct call_site *site, enum fit fit,
                       int flags);

#endif
