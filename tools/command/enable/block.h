/* Our lines in a file that the user may edit too. They stand between two comments, and either set
 * LD_PRELOAD or MARKUS_OPTIONS, or list launchers, or follow a BLOCK_REASON. Any other line is the
 * user's, wherever it stands. */
#ifndef MARKUS_COMMAND_BLOCK_H
#define MARKUS_COMMAND_BLOCK_H

#include "change.h"
#include "target.h"

/* Starts a comment that says why the next line is there. */
#define BLOCK_REASON "# For markus: "

/* `text` with `lines` in place of ours, or at its end. */
char *block_put(const char *text, struct mark mark, const char *lines);

/* Plans that for a file. A new one starts with `skeleton`. */
struct change *block_plan(const struct request *request, const char *path, const char *skeleton,
                          const char *lines, struct changes *changes);

/* The same at the top of a script. */
void block_plan_first(const struct request *request, const char *path, const char *lines,
                      struct changes *changes);

/* Adds the file to `places` if it has our block, and returns it there; or NULL. */
struct place *block_find(struct target target, char *path, const char *skeleton,
                         struct places *places);

#endif
