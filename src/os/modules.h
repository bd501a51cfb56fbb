/* The segments and dynamic symbols of the executable and its libraries, read where the loader has
 * put them. Nothing here allocates or changes what dlerror says. Locks: the loader's. */
#ifndef MARKUS_OS_MODULES_H
#define MARKUS_OS_MODULES_H

#include "base/base.h"

#include <link.h>

struct symbols {
    ElfW(Sym) * first, *end;
    const char *names;
};

/* NULL if the address is in none. */
struct link_map *module_around(const void *address);

/* The one that holds this library, which for libmarkus.a is the executable. */
struct link_map *module_own(void);

struct symbols module_symbols(const struct link_map *module);

/* The module's own definition of a name, in any version, or NULL. */
ElfW(Sym) * module_symbol(const struct link_map *module, const char *name);
void *module_address_of(const struct link_map *module, const char *name);

/* The first module, from `first` on in the order of loading, that passes the test; or NULL. */
struct link_map *modules_find(struct link_map *first,
                              bool (*test)(const struct link_map *, const void *context),
                              const void *context);
struct link_map *modules_find_definer(struct link_map *first, const char *name);
struct link_map *modules_first(void);

/* A part of a module that the loader has mapped. It has no bytes if the address is in none. */
struct segment {
    uintptr_t start;
    size_t bytes;
    int protection;
};
struct segment segment_around(uintptr_t address);

/* Calls `edit` with the module's symbols writable, one thread at a time. False if refused. */
bool module_edit_symbols(struct link_map *module, void (*edit)(struct link_map *));

#endif
