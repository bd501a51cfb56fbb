/* What code that `markus cc` has compiled needs at run time. */
#ifndef MARKUS_RUNTIME_RUNTIME_H
#define MARKUS_RUNTIME_RUNTIME_H

#include "os/protections.h"

/* Starts the protections in force. The heap exists, and has handed out nothing. */
void runtime_start(void);

#endif
