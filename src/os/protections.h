/* Which protections the process was compiled with. The heap provides their union. */
#ifndef MARKUS_OS_PROTECTIONS_H
#define MARKUS_OS_PROTECTIONS_H

#include "base/base.h"
#include "format/protections.h"

/* Settled before the layout and the heap exist. */
INTERNAL unsigned protections_in_force;

#define protects(name) ((protections_in_force & PROTECT(name)) != 0)

/* Reads the notes of the loaded objects, and the option protect. Returns false if we have come with
 * a library into a program that keeps glibc's heap, and so must not start a second. */
bool protections_choose(void);

/* Call if the program's malloc proves to end in ours, before any compiled constructor. */
void protections_note_serving(void);

/* For those that cannot start. Says so. */
void protections_give_up(unsigned protections, const char *cause);

/* Warns, once for each protection, if a module needs one that was not chosen. */
void protections_add_module(unsigned needed);

#endif
