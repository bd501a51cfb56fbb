/* The red zones around global variables, which each compiled executable or library registers.
 * Locks: none held on entry. Safe in a signal handler. */
#ifndef MARKUS_RUNTIME_GLOBALS_H
#define MARKUS_RUNTIME_GLOBALS_H

#include "runtime/trespass.h"

/* See UNGUARDED. */
size_t globals_room(struct access access);

void markus_rt_add_globals(const struct global_group *first, const struct global_group *end);
void markus_rt_remove_globals(const struct global_group *first, const struct global_group *end);

#endif
