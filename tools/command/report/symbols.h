/* Names the addresses of another process. */
#ifndef MARKUS_COMMAND_SYMBOLS_H
#define MARKUS_COMMAND_SYMBOLS_H

#include "source.h"

/* A return address. Inlining gives it several lines, innermost first; it has at least one. */
struct call_site {
    uint64_t address;
    bool trivial;                        /* it lies beyond main, and is not worth the time */
    const struct finding_module *module; /* NULL if the address is in none */
    struct source_line *lines;
    size_t line_count;
};

struct symbols {
    struct names names;
    const struct finding *finding;
    struct module_file *files; /* one for each of its modules */
    void *sites;               /* a tree of those that have been asked for */
    char *variable;
    bool shortens; /* from now on, long names lose the arguments of their templates */
};

/* Completes each module of which the finding has only the start. */
struct symbols symbols_open(struct finding *finding);
void symbols_close(struct symbols *symbols);

/* The linker's name for the function or variable that covers an address, or NULL. */
const char *symbols_name_at(const struct symbols *symbols, uint64_t address, uint64_t *offset);

/* The same as the programmer wrote it, until the next call. */
const char *symbols_variable(struct symbols *symbols, uint64_t address, uint64_t *offset);

const struct call_site *symbols_site(struct symbols *symbols, const struct trace *trace,
                                     size_t frame);

void symbols_drop_template_arguments(char *name);

#endif
