/* Debian starts PostgreSQL through pg_ctlcluster, which gives the server no environment but that
 * of a file beside the cluster's settings. */
#include <string.h>

#include "block.h"
#include "common/support.h"
#include "common/wrappers.h"
#include "kinds.h"

#define TEMPLATE "postgresql@"

static char *folder(void)
{
    return text_format("%s/etc/postgresql", target_root);
}

static char **environment_files(void)
{
    char **paths = folder_list(folder(), "*/*/postgresql.conf");
    for (char **path = paths; *path; path++)
        *path = text_format("%.*senvironment", (int)(path_name(*path) - *path), *path);
    return paths;
}

/* For ".../15/main/environment", "postgresql@15-main.service". */
static struct target instance_for(const char *path)
{
    const char *cluster = path + strlen(folder()) + 1;
    char *name =
        text_format(TEMPLATE "%.*s" SERVICE_SUFFIX, (int)(path_name(path) - cluster - 1), cluster);
    return (struct target){SYSTEM_UNIT, text_replace(name, "/", "-"), NULL};
}

char **cluster_files(const struct target *target, const struct service *service)
{
    const char *program = *service_command(service);
    char **files = NULL;
    size_t count = 0;
    if (target->kind == SYSTEM_UNIT && program && is_called(program, "pg_ctlcluster"))
        for (char **path = environment_files(); *path; path++)
            if (!unit_template(target->name) || !strcmp(instance_for(*path).name, target->name))
                *ARRAY_APPEND(files, count) = *path;
    return array_extend(files, count, sizeof *files);
}

void clusters_find_places(struct places *places)
{
    struct targets enabled = {0};
    for (size_t i = 0; i < places->count; i++)
        targets_add(&enabled, places->each[i].target);
    for (char **path = folder_list(folder(), "*/*/environment"); *path; path++) {
        struct target owner = instance_for(*path);
        if (!targets_have(&enabled, &owner))
            owner.name = unit_template(owner.name);
        block_find(owner, *path, "", places);
    }
}

/* What the file gives a variable without us, with `before` or `after` it; or nothing. */
static char *own_value(const char *text, const char *variable, const char *before,
                       const char *after)
{
    const char *value = NULL;
    for (char **line = lines_of(text); *line; line++)
        if (line_value(*line, variable))
            value = *words_of(line_value(*line, variable));
    return value && *value ? text_format("%s%s%s", before, text_replace(value, "'", "''"), after)
                           : text_format("%s", "");
}

void cluster_plan(const char *path, const struct request *request, struct changes *changes)
{
    const struct place *place = places_find(&request->places, path);
    const char *text = place ? place->without : change_read(path);
    char *lines = text_format("LD_PRELOAD='%s%s'\n", request->library,
                              own_value(text, "LD_PRELOAD", ":", ""));
    if (*request->options)
        text_append(&lines, "MARKUS_OPTIONS='%s%s'\n", own_value(text, "MARKUS_OPTIONS", "", ","),
                    request->options);
    block_plan(request, path, "", lines, changes);
}
