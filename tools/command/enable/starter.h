/* Firefox and Thunderbird count themselves the default for links only if the first word of the
 * handler's Exec line is their own path, or MOZ_APP_LAUNCHER. "Make default" and a restart run that
 * word alone. So their launchers start with a script, which sets the variable and protects them. */
#ifndef MARKUS_COMMAND_STARTER_H
#define MARKUS_COMMAND_STARTER_H

#include "change.h"
#include "target.h"

/* Plans a starter if `program` needs one. `run` is the command that protects it. Returns what goes
 * before that command in an Exec line, which may be nothing. */
const char *starter_plan(const struct target *target, const char *program, const char *run,
                         const struct request *request, struct changes *changes);

/* Adds the starters, and the launchers that "make default" has written for them. */
void starters_find_places(struct places *places);

bool starter_is(const char *path);
bool starter_is_missing(const struct target *target, const char *program);

/* Tells a program that is about to run of its starter, if it has one. */
void starter_announce(const char *program);

#endif
