/* The descendants that have outlived the program, and so have become children of the command. */
#ifndef MARKUS_COMMAND_SURVIVORS_H
#define MARKUS_COMMAND_SURVIVORS_H

#include "inspect/process.h"

/* Call before the program starts. A shell may have left the command children that are no part of
 * the run, such as the reader of 2> >(tee log), which waits for the command in turn. */
void survivors_note_strangers(void);

bool survivors_exist(void);
struct process *survivors_list(size_t *count);

#endif
