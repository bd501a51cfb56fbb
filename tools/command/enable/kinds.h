/* For each kind of target: which there are, which are protected, and how to protect one.
 * A plan returns NULL, or else why the target cannot be protected, and the way out.
 * A problem is why one that is enabled will not be protected, or NULL. */
#ifndef MARKUS_COMMAND_KINDS_H
#define MARKUS_COMMAND_KINDS_H

#include "change.h"
#include "service.h"
#include "target.h"

void launchers_list(struct targets *targets);
void launchers_find_places(struct places *places);
const char *launcher_plan(const struct target *target, const struct request *request,
                          struct changes *changes);
const char *launcher_problem(const struct target *target, const struct request *request);

/* The program that it starts, with its fixed arguments. Ends with NULL. */
char **launcher_command(const struct target *target);

/* Lines that name what else starts the same program, and is not enabled; or NULL. */
char *launcher_rivals(const struct target *target);
char *unit_rivals(const struct target *target);

void units_find_places(enum kind kind, struct places *places);
const char *unit_plan(const struct target *target, const struct request *request,
                      struct changes *changes);
const char *unit_problem(const struct target *target, const struct request *request);

/* The files from which PostgreSQL's clusters take their environment, if the unit starts any. Ends
 * with NULL. */
char **cluster_files(const struct target *target, const struct service *service);
void clusters_find_places(struct places *places);
void cluster_plan(const char *path, const struct request *request, struct changes *changes);

void session_find_places(struct places *places);
const char *session_plan(const struct target *target, const struct request *request,
                         struct changes *changes);
const char *session_problem(const struct target *target, const struct request *request);

#endif
