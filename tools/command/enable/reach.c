#include "reach.h"

#include <string.h>
#include <unistd.h>

#include "apparmor.h"
#include "common/configuration.h"
#include "common/elf_file.h"
#include "common/support.h"
#include "common/wrappers.h"
#include "target.h"

/* What these start does not inherit their environment. For those that are missing here, there is
 * the look that `markus status` takes at the running processes. */
static const struct {
    const char *names, *cause;
    const char *settings; /* a file in which the user can name the library, or NULL */
} go_betweens[] = {
    {"gapplication|dbus-send|gdbus|busctl|qdbus*",
     "only asks D-Bus to start the program; enable the program's own service, or --session", NULL},
    {"gtk?(4)-launch|gio|dex|xdg-open|exo-open|kde-open*|kioclient*",
     "only starts another launcher; enable that one", NULL},
    {"systemctl|systemd-run|service",
     "only asks systemd to start the program; enable the program's own service", NULL},
    {"gnome-terminal|emacsclient|footclient|urxvtc",
     "only asks its server for a window; enable the server's service, or --session", NULL},
    {"docker|docker-compose|podman|systemd-nspawn|machinectl|lxc-start|distrobox*|toolbox",
     "starts the program in a container; install and preload markus in there", NULL},
    {"sudo|doas|pkexec|run0", "clears the environment; put 'markus run' between it and the program",
     NULL},
    {"postmulti|postfix", "clears the environment; add LD_PRELOAD to import_environment",
     "/etc/postfix/main.cf"},
};

static const char *go_between_obstacle(const struct start *start, const char *program)
{
    if (program_sandbox(program))
        return text_format("it starts a %s, whose sandbox keeps this library out; see FLATPAK AND "
                           "SNAP in 'man markus'",
                           program_sandbox(program));
    for (size_t i = 0; i < COUNT_OF(go_betweens); i++) {
        if (!is_called(program, go_betweens[i].names))
            continue;
        char *cause = text_format("%s %s", path_name(program), go_betweens[i].cause);
        if (!go_betweens[i].settings)
            return cause;
        const char *text = file_read_at("%s%s", target_root, go_betweens[i].settings);
        if (!text || !strstr(text, start->library))
            return text_format("%s in %s, as LD_PRELOAD=%s", cause, go_betweens[i].settings,
                               start->library);
    }
    return NULL;
}

/* As the program itself will know it, without the root. */
static const char *locate(const struct start *start, const char *program)
{
    static const char *const folders[] = {"/usr/local/sbin", "/usr/local/bin", "/usr/sbin",
                                          "/usr/bin"};
    if (strchr(program, '/') || !start->is_system)
        return program_find(program);
    for (size_t i = 0; i < COUNT_OF(folders); i++)
        if (access(text_format("%s%s/%s", start->caller.root, folders[i], program), X_OK) == 0)
            return text_format("%s/%s", folders[i], program);
    return NULL;
}

/* An image for another machine has a library of its own for it. */
static bool is_of_foreign_image(const char *file)
{
    SCOPED_ELF struct elf_file elf = elf_open(file);
    return elf.status == ELF_FOREIGN && *target_root;
}

static const char *file_obstacle(const struct start *start, const char *path)
{
    struct outlook outlook = program_outlook(path, start->caller);
    if (!outlook.obstacle || !outlook.certain || is_of_foreign_image(outlook.executable))
        return NULL;
    return text_format("it runs %s, and %s; %s", path, outlook.obstacle,
                       strstr(outlook.obstacle, "LD_PRELOAD")
                           ? "link it with libmarkus instead"
                           : "use a build that takes malloc from glibc's shared library");
}

const char *reach_obstacle(const struct start *start)
{
    const char *obstacle =
        start->profile ? apparmor_obstacle(start->profile, start->library) : NULL;
    char **command = start->command;
    for (int depth = 0; !obstacle && command && *command && depth < WRAPPERS_MOST; depth++) {
        const char *path = locate(start, *command);
        obstacle = go_between_obstacle(start, path ? path : *command);
        if (!obstacle && path)
            obstacle = file_obstacle(start, path);
        if (!obstacle && path && !start->profile)
            obstacle = apparmor_obstacle(path, start->library);
        if (obstacle)
            break;
        struct wrapping wrapping =
            wrapper_open(command, path ? text_format("%s%s", start->caller.root, path) : NULL);
        if (wrapping.drops_preload)
            return text_format("%s clears or replaces LD_PRELOAD; have it keep %s there", *command,
                               start->library);
        if (!wrapping.command && path &&
            configuration_excludes(path, start->is_system ? target_root : NULL, start->options))
            return text_format("the option exclude names %s; take it off that list", path);
        command = wrapping.command;
    }
    return obstacle;
}
