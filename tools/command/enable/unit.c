/* systemd's services, which get a drop-in. */
#include <pwd.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "block.h"
#include "common/support.h"
#include "common/wrappers.h"
#include "confinement.h"
#include "kinds.h"
#include "reach.h"
#include "service.h"

#define SKELETON "[Service]\n"
#define UNKNOWN_ID ((unsigned)-2)

static char *drop_in_of(const struct target *target)
{
    return text_format("%s/%s.d/" SERVICE_DROP_IN, units_search_path(target->kind)[0],
                       target->name);
}

void units_find_places(enum kind kind, struct places *places)
{
    const char *folder = units_search_path(kind)[0];
    for (char **path = folder_list(folder, "*" SERVICE_SUFFIX ".d/" SERVICE_DROP_IN); *path;
         path++) {
        const char *name = *path + strlen(folder) + 1;
        int length = (int)(strlen(name) - strlen(".d/" SERVICE_DROP_IN));
        block_find((struct target){kind, text_format("%.*s", length, name), NULL}, *path, SKELETON,
                   places);
    }
    if (kind == SYSTEM_UNIT)
        clusters_find_places(places);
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

/* What the unit gives a variable, still in systemd's own escapes; or NULL. */
static const char *own_value(const struct service *service, const char *variable)
{
    struct service selected = service_select(service, "Environment");
    const char *value = NULL;
    for (size_t i = 0; i < selected.count; i++)
        for (const char *words = selected.settings[i].value, *word; (word = next_word(&words));)
            value = line_value(word, variable) ? line_value(word, variable) : value;
    return value;
}

/* An EnvironmentFile wins over any drop-in. */
static const char *file_obstacle(const struct service *service, const char *variable,
                                 const char *needed)
{
    struct service files = service_select(service, "EnvironmentFile");
    const char *obstacle = NULL;
    for (size_t i = 0; i < files.count; i++) {
        const char *name = files.settings[i].value + (*files.settings[i].value == '-');
        char *pattern = text_replace(name + (*name == '/'), "%i", "*");
        bool at_home = text_starts_with(name, "%h/");
        for (char **path = at_home ? folder_list(folder_of_home(), pattern + strlen("%h/"))
                                   : folder_list(target_root, pattern);
             *path; path++)
            for (char **line = lines_of(file_read(*path)); *line; line++)
                if (line_value(*line, variable))
                    obstacle = strstr(*line, needed)
                                   ? NULL
                                   : text_format("its EnvironmentFile= wins over any drop-in; add "
                                                 "%s to the %s in %s",
                                                 needed, variable, *path);
    }
    return obstacle;
}

static const char *environment_obstacle(const struct service *service,
                                        const struct request *request)
{
    for (size_t i = 0; i < service->count; i++) {
        const struct setting *setting = &service->settings[i];
        if (text_ends_with(setting->file, ".conf") &&
            strcmp(path_name(setting->file), SERVICE_DROP_IN) > 0 &&
            is_called(setting->key, "?(Unset)Environment") &&
            (strstr(setting->value, "LD_PRELOAD") ||
             (!*setting->value && strcmp(setting->key, "Environment") == 0)))
            return text_format("%s= in %s comes after our drop-in; give that file an earlier name",
                               setting->key, setting->file);
    }
    const char *obstacle = file_obstacle(service, "LD_PRELOAD", request->library);
    return obstacle || !*request->options
               ? obstacle
               : file_obstacle(service, "MARKUS_OPTIONS", request->options);
}

static struct caller caller_of(const struct target *target, const struct service *service)
{
    struct caller caller = program_caller();
    const char *name = service_value(service, "User");
    if (target->kind == SYSTEM_UNIT) {
        const struct passwd *user = name ? getpwnam(name) : NULL;
        bool is_root = name ? strcmp(name, "0") == 0 : !service_is_on(service, "DynamicUser");
        caller.user = user ? user->pw_uid : is_root ? 0 : UNKNOWN_ID;
        caller.group = user ? user->pw_gid : caller.user;
    }
    caller.may_change_ids = !service_is_on(service, "NoNewPrivileges");
    const char *own_root = service_value(service, "RootDirectory");
    caller.root = text_format("%s%s", target_root, own_root ? own_root : "");
    return caller;
}

/* Returns what keeps the library out, or else NULL, with the settings that let it in added to
 * *lines. */
static const char *examine(const struct target *target, const struct service *service,
                           const struct request *request, char **lines)
{
    if (service_is_umbrella(service)) {
        struct targets members = {0};
        unit_add_members(*target, &members);
        /* Only such a unit can stand for daemons that we have not found. */
        const char *type = service_value(service, "Type");
        bool lasts = !*service_command(service) || service_is_on(service, "RemainAfterExit") ||
                     (type && strcmp(type, "oneshot") == 0);
        return members.count || !lasts
                   ? NULL
                   : "it runs no program, and no service says that it is part of it; "
                     "enable the one that runs the program";
    }
    const char *options = own_value(service, "MARKUS_OPTIONS");
    const char *profile = service_value(service, "AppArmorProfile");
    struct start start = {
        .command = service_command(service),
        .caller = caller_of(target, service),
        .is_system = target->kind == SYSTEM_UNIT,
        .library = request->library,
        .options = text_format("%s,%s", options ? options : "", request->options),
        .profile = profile ? profile + (*profile == '-') : NULL,
    };
    const char *obstacle = environment_obstacle(service, request);
    obstacle = obstacle ? obstacle : reach_obstacle(&start);
    return obstacle ? obstacle : confinement_admit(service, &start, lines);
}

static void remark(const struct target *target, const struct service *service, const char *library,
                   struct changes *changes)
{
    struct stat status;
    if (stat(text_format("%s%s", target_root, library), &status) != 0)
        changes->condition =
            text_format("markus is installed in %s too, which lacks %s", target_root, library);
    else if (target->kind == SYSTEM_UNIT && !*target_root && status.st_uid != 0)
        warning("%s does not belong to root, so its owner can run code in %s", library,
                target->name);
    if (service_value(service, "SELinuxContext"))
        changes->condition = text_format("its SELinuxContext= may load %s", library);
    if (service_value(service, "SmackProcessLabel"))
        changes->condition = text_format("its SmackProcessLabel= may load %s", library);
    if (*service_command(service) && !*target_root)
        program_remark(*service_command(service));
}

const char *unit_plan(const struct target *target, const struct request *request,
                      struct changes *changes)
{
    struct service service = service_read(target);
    const char *preload = own_value(&service, "LD_PRELOAD");
    const char *options = own_value(&service, "MARKUS_OPTIONS");

    /* Our assignments replace the unit's own, so they repeat them. */
    char *lines = text_format("Environment=\"LD_PRELOAD=%s", request->library);
    if (preload && *preload)
        text_append(&lines, ":%s", preload);
    if (*request->options)
        text_append(&lines, "\"\nEnvironment=\"MARKUS_OPTIONS=%s%s%s", options ? options : "",
                    options ? "," : "", text_replace(request->options, "%", "%%"));
    text_append(&lines, "\"\n");
    const char *obstacle = examine(target, &service, request, &lines);
    if (obstacle)
        return obstacle;
    if (!request->is_trial)
        remark(target, &service, request->library, changes);
    block_plan(request, drop_in_of(target), SKELETON, lines, changes);
    for (char **path = cluster_files(target, &service); *path; path++)
        cluster_plan(*path, request, changes);
    return NULL;
}

char *unit_rivals(const struct target *target)
{
    struct service service = service_read(target);
    const char *program = *service_command(&service);
    if (service_is_umbrella(&service) || is_interpreter(program))
        return NULL;
    struct targets all = {0};
    units_list(target->kind, "", &all);
    char *lines = NULL;
    for (const struct target *other = all.each; other < all.each + all.count; other++) {
        struct stat status;
        if (lstat(other->source, &status) != 0 || S_ISLNK(status.st_mode))
            continue;
        service = service_read(other);
        const char *its = *service_command(&service);
        if (its && strcmp(its, program) == 0 && access(drop_in_of(other), F_OK) != 0)
            text_append(&lines, "  %smarkus enable %s\n", sudo_prefix(),
                        text_make_printable(target_in_arguments(other)));
    }
    return lines;
}

const char *unit_problem(const struct target *listed, const struct request *request)
{
    struct target target = unit_locate(*listed);
    if (!target.source)
        return NULL;
    struct service service = service_read(&target);
    char *lines = NULL;
    /* The options that are listed include the unit's own. */
    struct request plain = {.library = request->library, .options = text_format("%s", "")};
    const char *obstacle = examine(&target, &service, &plain, &lines);
    const char *written = file_read(drop_in_of(&target));
    if (obstacle)
        return obstacle;
    for (char **line = lines_of(lines); *line; line++)
        if (**line != '#' && !(written && strstr(written, *line)))
            return text_format("its %.*s= is in the way; enable it again", (int)strcspn(*line, "="),
                               *line);
    for (char **path = cluster_files(&target, &service); *path; path++)
        if (!places_find(&request->places, *path))
            return text_format("%s does not name markus; enable it again", *path);
    struct targets members = {0};
    unit_add_members(target, &members);
    for (size_t i = 0; i < members.count; i++)
        if (!places_find(&request->places, drop_in_of(&members.each[i])))
            return text_format("its daemons run in %s, which is not enabled; enable it again",
                               members.each[i].name);
    return NULL;
}
