#include "running.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/configuration.h"
#include "common/copies.h"
#include "common/support.h"
#include "kinds.h"

enum { START_US = 100 * 1000 };

struct search {
    const struct target *target;
    struct likeness likeness; /* of a launcher's program */
    char **command;           /* a unit's */
    pid_t named;              /* by a unit's PIDFile */
};

/* The process's place among systemd's control groups, or "". */
static char *group_of(pid_t pid)
{
    char *text = file_read_at("/proc/%d/cgroup", pid);
    for (char *line; (line = strsep(&text, "\n"));)
        if ((strstr(line, ":name=systemd:/") || text_starts_with(line, "0::/")) &&
            !text_ends_with(line, ":/"))
            return strchr(line, '/');
    return text_format("%s", "");
}

/* The unit of the system's manager, or of this user's, that holds the process; or NULL. */
static char *unit_of(pid_t pid, enum kind kind)
{
    char *group = group_of(pid);
    if (kind == USER_UNIT) {
        const char *manager = text_format("/user@%u.service/", getuid());
        group = strstr(group, manager) ? strstr(group, manager) + strlen(manager) : NULL;
    }
    for (char *part; (part = strsep(&group, "/"));)
        if (*part && !text_ends_with(part, ".slice"))
            return part;
    return NULL;
}

static bool has_command(pid_t pid, char **command)
{
    SCOPED char **words = process_words(pid, "cmdline");
    size_t same = 0;
    while (command && words[same] && command[same] && strcmp(words[same], command[same]) == 0)
        same++;
    return same && !words[same] && !command[same];
}

static bool is_in_unit(pid_t pid, const struct target *target)
{
    const char *unit = unit_of(pid, target->kind), *template = unit ? unit_template(unit) : NULL;
    return unit && (!strcmp(unit, target->name) || (template && !strcmp(template, target->name)));
}

/* As when an init script or an operator has started the daemon, and not systemd. */
static bool is_stray(const struct search *search, pid_t pid)
{
    const char *unit = unit_of(pid, search->target->kind);
    return !(unit && text_ends_with(unit, SERVICE_SUFFIX)) &&
           (pid == search->named || has_command(pid, search->command)) &&
           (search->target->kind == SYSTEM_UNIT || process_shares_home(pid));
}

/* What sets the session's environment is already running when it does so. */
static bool opens_session(const struct process *process)
{
    SCOPED char **words = process_words(process->pid, "cmdline");
    bool is_login_shell = *words && (**words == '-' || (is_interpreter(*words) && words[1] &&
                                                        is_called(words[1], "-l|--login")));
    return is_login_shell || is_called(process->name, "gdm-*-ses*") ||
           text_ends_with(group_of(process->pid), "/init.scope");
}

static bool belongs(const struct search *search, const struct process *process)
{
    if (search->target->kind == LAUNCHER)
        return process_is_copy(process->pid, &search->likeness);
    if (search->target->kind == SESSION)
        return process_shares_home(process->pid) && !opens_session(process);
    return is_in_unit(process->pid, search->target) || is_stray(search, process->pid);
}

/* A control group and a session already hold the descendants that count. */
static bool descends(const struct search *search, const struct process *process)
{
    struct process ancestor = *process;
    while (search->target->kind != SESSION && ancestor.parent > 1 &&
           process_read(ancestor.parent, &ancestor))
        if (search->target->kind == LAUNCHER ? belongs(search, &ancestor)
                                             : is_stray(search, ancestor.pid))
            return true;
    return false;
}

static bool is_spared(pid_t pid, const struct target *target)
{
    SCOPED char **words = process_words(pid, "cmdline");
    char *file = link_read_at("/proc/%d/exe", pid);
    const char *root = target->kind == SYSTEM_UNIT ? "" : NULL, *options = NULL;
    SCOPED char **environment = process_words(pid, "environ");
    for (char **setting = environment; *setting && !options; setting++)
        options = line_value(*setting, "MARKUS_OPTIONS");
    return (*words && configuration_excludes(*words, root, options)) ||
           (*file && configuration_excludes(file, root, options));
}

static struct search search_for(const struct target *target)
{
    struct search search = {.target = target};
    if (target->kind == LAUNCHER) {
        search.likeness = likeness_of(launcher_command(target));
    } else if (target->kind != SESSION) {
        struct target unit = unit_locate(*target);
        struct service service = service_read(&unit);
        const char *file = service_value(&service, "PIDFile");
        const char *text = file ? file_read(file) : NULL;
        search.command = service_command(&service);
        search.named = text ? (pid_t)strtol(text, NULL, 10) : 0;
    }
    return search;
}

static bool counts(const struct search *search, const struct process *process)
{
    /* This command stands for whatever else the same login shell would start. */
    if (process->pid == getpid())
        return search->target->kind == SESSION && process_shares_home(process->parent);
    return belongs(search, process) || descends(search, process);
}

/* The user may exclude helpers, but not the very program that is enabled. */
static bool may_be_spared(const struct search *search, const struct process *process)
{
    struct process parent;
    return search->target->kind == SESSION ||
           (process_read(process->parent, &parent) && counts(search, &parent));
}

/* A process that has only just started has yet to load the library, so the first one that seems
 * unprotected is given a moment. All were listed before it. */
static enum protection protection_of(pid_t pid, bool *waited)
{
    enum protection protection = process_inspect(pid).protection;
    if (*waited || (protection != NOT_LOADED && protection != NOT_SERVING))
        return protection;
    *waited = true;
    usleep(START_US);
    return process_inspect(pid).protection;
}

struct running running_survey(const struct target *target)
{
    struct running running = {0};
    if (*target_root)
        return running;
    struct search search = search_for(target);
    size_t count;
    bool waited = false;
    SCOPED struct process *all = process_list(&count);
    for (const struct process *process = all; process < all + count; process++) {
        enum protection protection =
            counts(&search, process) ? protection_of(process->pid, &waited) : NO_MEMORY_MAP;
        if (protection == NO_MEMORY_MAP ||
            (protection != PROTECTED && may_be_spared(&search, process) &&
             is_spared(process->pid, target)))
            continue;
        running.count++;
        running.closed_count += protection == CANNOT_INSPECT;
        if (protection != PROTECTED && protection != CANNOT_INSPECT)
            *ARRAY_APPEND(running.unprotected, running.unprotected_count) = *process;
    }
    /* Mounted with hidepid, /proc does not even list other users' processes. */
    running.is_partial =
        running.closed_count || (target->kind == SYSTEM_UNIT && access("/proc/1", F_OK) != 0);
    return running;
}
