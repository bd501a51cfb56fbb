/* The library's options as command-line flags. */
#ifndef MARKUS_COMMAND_FLAGS_H
#define MARKUS_COMMAND_FLAGS_H

#include <stdbool.h>

/* If **arguments names an option, checks its value, adds it to MARKUS_OPTIONS, leaves *arguments
 * on the last argument used and returns true. */
bool flags_take(char ***arguments);

/* Adds to MARKUS_OPTIONS, where the last setting of an option wins. */
void flags_export(const char *name, const char *value);

void flags_print_help(void);

#endif
