/* Names the addresses of another process. */
#ifndef MARKUS_COMMAND_SYMBOLS_H
#define MARKUS_COMMAND_SYMBOLS_H

#include "source.h"

/* A program or library, and where it was loaded. */
struct module {
    const char *path;
    Dwfl *session;
    Dwfl_Module *file; /* at its link-time addresses */
    uint64_t start, end;
    uint64_t bias; /* a run-time address less the link-time one */
};

/* A return address. Inlining gives it several lines, innermost first; it has at least one. */
struct call_site {
    uint64_t address;
    const struct module *module; /* NULL if the address is in none */
    bool trivial;                /* it lies beyond main, and is not worth the time */
    struct source_line *lines;
    size_t line_count;
};

struct symbols {
    struct module *modules;
    size_t module_count;
    struct call_site *sites; /* in order of address */
    size_t site_count;
};

/* Adds a file that is mapped from its first byte at `start`. `symbols` begins as zeros, and goes on
 * to refer to `path`. */
void symbols_add_file(struct symbols *symbols, uint64_t start, const char *path);
void symbols_close(struct symbols *symbols);

const struct module *symbols_module(const struct symbols *symbols, uint64_t address);

/* The linker's name for the function or variable that covers an address, and where that starts; or
 * NULL. `module` may be NULL. */
const char *symbols_name_at(const struct module *module, uint64_t address, uint64_t *start);

/* Call sites are asked for first, and then resolved together. A zero ends the frames. */
void symbols_want(struct symbols *symbols, const uint64_t *frames, size_t most);
void symbols_resolve(struct symbols *symbols);
const struct call_site *symbols_site(const struct symbols *symbols, uint64_t address);

/* Leaves the arguments of templates out of long names. */
void symbols_shorten_names(struct symbols *symbols);
void symbols_drop_template_arguments(char *name);

/* Returns a linker's name as the programmer wrote it, in a new string. */
char *symbols_demangle(const char *name);

#endif
