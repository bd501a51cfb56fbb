/* Takes apart the lines of the library's records. Each take_ function consumes one field of *rest,
 * which becomes NULL after the last, and returns whether it was sound. */
#ifndef MARKUS_COMMAND_FIELDS_H
#define MARKUS_COMMAND_FIELDS_H

#include "format/finding.h"

enum { DECIMAL = 10, HEXADECIMAL = 16 };

bool take_number(char **rest, int base, uint64_t *number);
bool take_kind(char **rest, enum holder_kind *kind);

/* Keeps the first `most`, and leaves the rest of `frames` as it is. `depth` may be NULL. */
bool take_frames(char **rest, uint64_t *frames, uint32_t most, uint32_t *depth);

/* A plain word starts a line of a later version; anything else is damage. */
bool is_plain_word(const char *word);

#endif
