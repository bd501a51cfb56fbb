/* The settings of a service that would keep the library out of it, or kill it for a system call. */
#ifndef MARKUS_COMMAND_CONFINEMENT_H
#define MARKUS_COMMAND_CONFINEMENT_H

#include "reach.h"
#include "service.h"

/* Adds to *lines the least that lets the library in, and returns NULL; or returns why no drop-in
 * can, and the way out. */
const char *confinement_admit(const struct service *service, const struct start *start,
                              char **lines);

#endif
