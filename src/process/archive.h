/* Keeps a process to one working copy of the library. */
#ifndef MARKUS_PROCESS_ARCHIVE_H
#define MARKUS_PROCESS_ARCHIVE_H

#include <stdbool.h>

/* Whether this is a shared library in a program that has libmarkus.a linked in. */
bool archive_takes_precedence(void);

#endif
