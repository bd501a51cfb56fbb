/* The red zones around global variables, which each compiled executable or library registers.
 * Locks: none held on entry. Safe in a signal handler. */
#ifndef MARKUS_RUNTIME_GLOBALS_H
#define MARKUS_RUNTIME_GLOBALS_H

#include "runtime/trespass.h"

/* See UNGUARDED. */
size_t globals_room(struct access access);

#endif
