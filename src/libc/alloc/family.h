/* The names that belong to glibc's heap, each with our function for it. */
#ifndef MARKUS_LIBC_ALLOC_FAMILY_H
#define MARKUS_LIBC_ALLOC_FAMILY_H

#include "os/modules.h"

struct family_member {
    const char *name; /* NULL after the last */
    void *ours;
};
INTERNAL const struct family_member family[];

/* Our function, or NULL if the name is not in the family. */
void *family_find(const char *name);

struct link_map *family_glibc(void);

/* Whether the program's malloc ends in our heap, as far as is known yet. */
bool malloc_is_served(void);

#endif
