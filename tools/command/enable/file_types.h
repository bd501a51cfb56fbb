/* GLib takes the launchers for a file type from the mimeinfo.cache of each folder, and passes over
 * one that an earlier folder hides. So the cache in the user's folder must list our copies. */
#ifndef MARKUS_COMMAND_FILE_TYPES_H
#define MARKUS_COMMAND_FILE_TYPES_H

#include "change.h"
#include "target.h"

/* For a launcher that is being copied. */
void file_types_plan(const struct target *target, const struct request *request,
                     struct changes *changes);

/* Adds the cache, for each of the copies in `places` that it lists. */
void file_types_find_places(struct places *places);

bool file_types_are_lost(const struct target *target);

#endif
