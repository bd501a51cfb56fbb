/* systemd's services, which get a drop-in: see systemd.unit(5) and systemd.exec(5). */
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "block.h"
#include "kinds.h"
#include "program.h"
#include "support.h"

/* Drop-ins apply in the order of their names, and ours must follow the user's override.conf. */
#define DROP_IN "zz-markus.conf"
#define SKELETON "[Service]\n"
#define SUFFIX ".service"

/* What the unit sets without us, still in systemd's own escapes. */
struct service {
    char *preload, *options, *program;
    char *overriding_file; /* an EnvironmentFile that sets LD_PRELOAD */
};

/* Where units are, the first winning. Drop-ins go in the very first. Ends with NULL. */
static char **search_path(enum kind kind)
{
    static const char *const parents[] = {"/etc", "/run", "/usr/local/lib", "/usr/lib", "/lib"};
    static const char *const generated[] = {"generator.early", "generator", "generator.late"};
    const char *runtime = kind == USER_UNIT ? getenv("XDG_RUNTIME_DIR") : "/run";
    char **folders = NULL;
    size_t count = 0;
    if (kind == USER_UNIT) {
        *ARRAY_APPEND(folders, count) = text_format("%s/systemd/user", folder_of_configuration());
        *ARRAY_APPEND(folders, count) = text_format("%s/systemd/user", folder_of_data());
    }
    for (size_t i = 0; i < COUNT_OF(parents); i++)
        *ARRAY_APPEND(folders, count) = text_format("%s%s/systemd/%s", target_root, parents[i],
                                                    kind == USER_UNIT ? "user" : "system");
    for (size_t i = 0; runtime && i < COUNT_OF(generated); i++)
        *ARRAY_APPEND(folders, count) =
            text_format("%s%s/systemd/%s", target_root, runtime, generated[i]);
    return array_extend(folders, count, sizeof *folders);
}

/* For "getty@tty1.service", "getty@.service"; NULL for a name that is no instance. */
static char *template_of(const char *name)
{
    const char *at = strchr(name, '@');
    return at && strcmp(at + 1, SUFFIX) != 0 ? text_format("%.*s@" SUFFIX, (int)(at - name), name)
                                             : NULL;
}

void units_list(enum kind kind, const char *typed, struct targets *targets)
{
    char *instance = text_format("%s%s", typed, text_ends_with(typed, SUFFIX) ? "" : SUFFIX);
    const char *template = strchr(typed, '/') ? NULL : template_of(instance);
    for (char **folder = search_path(kind); *folder; folder++)
        for (char **path = folder_list(*folder, "*" SUFFIX); *path; path++) {
            targets_add(targets, (struct target){kind, text_format("%s", path_name(*path)), *path});
            if (template && strcmp(template, path_name(*path)) == 0)
                targets_add(targets, (struct target){kind, instance, *path});
        }
}

struct target unit_resolve(struct target target)
{
    char link[PATH_MAX] = "";
    if (!target.source || readlink(target.source, link, sizeof link - 1) < 0)
        return target;
    if (strcmp(link, "/dev/null") == 0)
        fail("%s is masked, so it never runs", target.name);
    if (link[0] == '/')
        target.source = text_format("%s%s", target_root, link);
    if (text_ends_with(link, SUFFIX) && !strchr(target.name, '@') && !strchr(link, '@'))
        target.name = text_format("%s", path_name(link));
    return target;
}

void units_find_places(enum kind kind, struct places *places)
{
    const char *folder = search_path(kind)[0];
    for (char **path = folder_list(folder, "*" SUFFIX ".d/" DROP_IN); *path; path++) {
        const char *name = *path + strlen(folder) + 1;
        int length = (int)(strlen(name) - strlen(".d/" DROP_IN));
        block_find((struct target){kind, text_format("%.*s", length, name), NULL}, *path, SKELETON,
                   places);
    }
}

/* The next of a list of words, without its quotes, and fit to stand between double ones. */
static char *next_word(const char **at)
{
    char *word = NULL, quote = '\0';
    for (*at += strspn(*at, " \t"); **at && (quote || !strchr(" \t", **at)); ++*at) {
        if (**at == '\\' && (*at)[1])
            text_append(&word, "%.2s", (*at)++);
        else if (quote ? **at == quote : **at == '"' || **at == '\'')
            quote = (char)(quote ? '\0' : **at);
        else
            text_append(&word, "%s%c", **at == '"' ? "\\" : "", **at);
    }
    return word;
}

static void read_environment(const char *words, struct service *service)
{
    if (!*words)
        service->preload = service->options = NULL;
    for (char *word, *value; (word = next_word(&words));) {
        if ((value = line_value(word, "LD_PRELOAD")))
            service->preload = value;
        if ((value = line_value(word, "MARKUS_OPTIONS")))
            service->options = value;
    }
}

static void read_environment_file(const char *value, struct service *service)
{
    char *path = text_format("%s%s", target_root, value + (*value == '-'));
    for (char **line = lines_of(*value ? file_read(path) : NULL); *line; line++)
        if (line_value(*line, "LD_PRELOAD") && !strstr(*line, "libmarkus"))
            service->overriding_file = path;
}

static void read_unit_file(const char *path, struct service *service)
{
    const char *text = file_read(path);
    text = text_replace(text_replace(text ? text : "", "\r\n", "\n"), "\\\n", " ");
    for (char **line = lines_of(text), *value; *line; line++) {
        if ((value = line_value(*line, "Environment"))) {
            read_environment(value, service);
        } else if ((value = line_value(*line, "EnvironmentFile"))) {
            read_environment_file(value, service);
        } else if ((value = line_value(*line, "ExecStart"))) {
            const char *words = value + strspn(value, "@-:+!");
            service->program = next_word(&words);
        }
    }
}

struct drop_ins {
    char **paths;
    size_t count;
};

static void add_drop_ins(struct drop_ins *found, const char *folder, const char *unit)
{
    for (char **path = folder_list(text_format("%s/%s.d", folder, unit), "*.conf"); *path; path++) {
        bool hidden = strcmp(path_name(*path), DROP_IN) == 0;
        for (size_t i = 0; i < found->count; i++)
            hidden |= strcmp(path_name(*path), path_name(found->paths[i])) == 0;
        if (!hidden)
            *ARRAY_APPEND(found->paths, found->count) = *path;
    }
}

static int by_name(const void *a, const void *b)
{
    return strcmp(path_name(*(char *const *)a), path_name(*(char *const *)b));
}

static struct service read_service(const struct target *target)
{
    struct drop_ins drop_ins = {0};
    for (char **folder = search_path(target->kind); *folder; folder++) {
        add_drop_ins(&drop_ins, *folder, target->name);
        if (template_of(target->name))
            add_drop_ins(&drop_ins, *folder, template_of(target->name));
        add_drop_ins(&drop_ins, *folder, "service");
    }
    if (drop_ins.count)
        qsort(drop_ins.paths, drop_ins.count, sizeof *drop_ins.paths, by_name);
    struct service service = {0};
    read_unit_file(target->source, &service);
    for (size_t i = 0; i < drop_ins.count; i++)
        read_unit_file(drop_ins.paths[i], &service);
    return service;
}

static void warn_of_obstacles(const struct target *target, const struct service *service,
                              const char *library)
{
    static const char *const private_folders[] = {"/home/", "/root/", "/tmp/", "/var/tmp/"};
    if (service->overriding_file)
        warning("%s will not be protected until you add %s to the LD_PRELOAD in %s", target->name,
                library, service->overriding_file);
    if (service->program && !*target_root)
        program_warn(service->program);
    if (*target_root && access(text_format("%s%s", target_root, library), F_OK) != 0)
        warning("%s lacks %s; install markus there too", target_root, library);
    if (target->kind != SYSTEM_UNIT || *target_root)
        return;
    struct stat status;
    if (stat(library, &status) == 0 && status.st_uid != 0)
        warning("%s does not belong to root, so its owner can run code in %s", library,
                target->name);
    for (size_t i = 0; i < COUNT_OF(private_folders); i++)
        if (text_starts_with(library, private_folders[i]))
            warning("many services cannot see %s, and would run unprotected; install markus in "
                    "/usr or /usr/local",
                    private_folders[i]);
}

void unit_plan(const struct target *target, const struct request *request, struct changes *changes)
{
    struct service service = read_service(target);
    warn_of_obstacles(target, &service, request->library);

    /* Our assignments replace the unit's own, so they repeat them. */
    char *lines = text_format("Environment=\"LD_PRELOAD=%s", request->library);
    if (service.preload && *service.preload)
        text_append(&lines, ":%s", service.preload);
    if (*request->options)
        text_append(&lines, "\"\nEnvironment=\"MARKUS_OPTIONS=%s%s%s",
                    service.options ? service.options : "", service.options ? "," : "",
                    text_replace(request->options, "%", "%%"));
    text_append(&lines, "\"\n");
    char *path = text_format("%s/%s.d/" DROP_IN, search_path(target->kind)[0], target->name);
    block_plan(request, path, SKELETON, lines, changes);
}
