/* Reads systemd's services: see systemd.unit(5) and systemd.exec(5). */
#ifndef MARKUS_COMMAND_SERVICE_H
#define MARKUS_COMMAND_SERVICE_H

#include "target.h"

/* Drop-ins apply in the order of their names, and ours must follow the user's override.conf. */
#define SERVICE_DROP_IN "zz-markus.conf"
#define SERVICE_SUFFIX ".service"

struct setting {
    char *key, *value;
    const char *file;
};

/* What a unit and its drop-ins set, but for ours, in order. */
struct service {
    struct setting *settings;
    size_t count;
};

struct service service_read(const struct target *target);

/* The settings of `key` since an empty one last reset it. */
struct service service_select(const struct service *service, const char *key);

/* The last value of `key`, or NULL. */
const char *service_value(const struct service *service, const char *key);
bool service_is_on(const struct service *service, const char *key);

/* The words of a list, in all its settings. Ends with NULL. */
char **service_words(const struct service *service, const char *key);

/* The program that it starts, with its arguments. Ends with NULL. */
char **service_command(const struct service *service);

/* Where units are, the first winning. Drop-ins go in the very first. Ends with NULL. */
char **units_search_path(enum kind kind);

/* For "getty@tty1.service", "getty@.service"; NULL for a name that is no instance. */
char *unit_template(const char *name);

/* `kind` is USER_UNIT or SYSTEM_UNIT. If `typed` is an instance of a template, it is listed too. */
void units_list(enum kind kind, const char *typed, struct targets *targets);

/* The unit that this one is another name for, or itself. */
struct target unit_resolve(struct target target);

/* The same unit, with its source if it still has one. */
struct target unit_locate(struct target target);

/* Whether the unit runs nothing itself, and only stands for others. */
bool service_is_umbrella(const struct service *service);

/* Adds the units that must be enabled with this one: those that an umbrella stands for, and the
 * instances of a template that have a file of their own. */
void unit_add_members(struct target target, struct targets *members);

#endif
