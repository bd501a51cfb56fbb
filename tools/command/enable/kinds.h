/* For each kind of target: which there are, which are protected, and how to protect one. */
#ifndef MARKUS_COMMAND_KINDS_H
#define MARKUS_COMMAND_KINDS_H

#include "change.h"
#include "target.h"

void launchers_list(struct targets *targets);
void launchers_find_places(struct places *places);
void launcher_plan(const struct target *target, const struct request *request,
                   struct changes *changes);

/* `kind` is USER_UNIT or SYSTEM_UNIT. If `typed` is an instance of a template, it is listed too. */
void units_list(enum kind kind, const char *typed, struct targets *targets);
void units_find_places(enum kind kind, struct places *places);
void unit_plan(const struct target *target, const struct request *request, struct changes *changes);

/* The unit that this one is another name for, or itself. */
struct target unit_resolve(struct target target);

void session_find_places(struct places *places);
void session_plan(const struct request *request, struct changes *changes);

#endif
