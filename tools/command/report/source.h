/* Finds the source lines of an address in a module's debugging information, with libdw. */
#ifndef MARKUS_COMMAND_SOURCE_H
#define MARKUS_COMMAND_SOURCE_H

#include <elfutils/libdwfl.h>

#include "format/finding.h"

/* Returns a new array of the levels of inlining, innermost first, with new strings. Their functions
 * have the linker's names. NULL if nothing is known. */
struct source_line *source_lines(Dwfl_Module *module, uint64_t address, size_t *count);

#endif
