/* Our lines in a file that the user may edit too: those between two comments that set LD_PRELOAD
 * or MARKUS_OPTIONS. Any other line is the user's, wherever it stands. */
#ifndef MARKUS_COMMAND_BLOCK_H
#define MARKUS_COMMAND_BLOCK_H

#include "change.h"
#include "target.h"

/* Plans to put `lines` in the file, in place of ours or at the end. A new file starts with
 * `skeleton`. */
void block_plan(const struct request *request, const char *path, const char *skeleton,
                const char *lines, struct changes *changes);

/* Adds the file to `places` if it has our block. */
void block_find(struct target target, char *path, const char *skeleton, struct places *places);

#endif
