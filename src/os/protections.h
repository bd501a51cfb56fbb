/* Which protections the process was compiled with. The heap provides their union. */
#ifndef MARKUS_OS_PROTECTIONS_H
#define MARKUS_OS_PROTECTIONS_H

#include "base/base.h"
#include "format/protections.h"

/* Settled before the layout and the heap exist. A protection that cannot start says so, and clears
 * its bit. */
INTERNAL unsigned protections_in_force;

#define protects(name) ((protections_in_force & PROTECT(name)) != 0)

/* Reads the notes of the loaded objects. If the name `malloc` does not mean ours, every protection
 * stays idle. */
void protections_choose(void);

/* Warns, once for each protection, if a module needs one that was not chosen. */
void protections_add_module(unsigned needed);

#endif
