/* What markus cc adds to a link. Each name must bind as it would have without. */
#ifndef MARKUS_COMMAND_LINK_H
#define MARKUS_COMMAND_LINK_H

#include "response_file.h"

/* A file of the folder that lies beside the command's own libmarkus. */
char *link_companion(const char *name);

/* Returns clang's arguments with the library, its run path and the checked calls among them.
 * `chosen` is the library that the user has named, or NULL. */
struct words link_arguments(struct words passed, const char *chosen);

/* Whether clang takes the word after this one for its value. */
bool link_value_follows(const char *word);

#endif
