/* Settles the options at start-up. */
#ifndef MARKUS_PROCESS_CONFIGURE_H
#define MARKUS_PROCESS_CONFIGURE_H

#include <stdbool.h>

/* Applies the program's defaults, the configuration files and the environment, in that order.
 * Returns false if they exclude this program. */
bool configure(void);

/* The file name by which the program was started. */
const char *program_name(void);

#endif
