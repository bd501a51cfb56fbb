/* The user's session. systemd's user manager, which starts the programs of GNOME and KDE, reads
 * environment.d; other desktops, and logins on a terminal, read a shell's profile. */
#include <pwd.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "block.h"
#include "common/support.h"
#include "common/wrappers.h"
#include "kinds.h"

#define XSESSION "/etc/X11/Xsession.d"
#define PRELOAD "LD_PRELOAD=\"%1$s${LD_PRELOAD:+:$LD_PRELOAD}\""
#define OPTIONS "MARKUS_OPTIONS=\"%1$s${MARKUS_OPTIONS:+,$MARKUS_OPTIONS}\"\n"
#define FOR_SH \
    "case :${LD_PRELOAD-}: in *:%1$s:*) ;; *) [ ! -r %1$s ] || export " PRELOAD " ;; esac\n"

/* Xsession starts the desktop, $STARTUP, under ssh-agent unless there is an agent already. That is
 * setgid, so the loader drops LD_PRELOAD. Other parts of Xsession know the desktop by the file name
 * before the first space of $STARTUP, which is why our words are parted by tabs. */
#define FOR_XSESSION                                                                        \
    BLOCK_REASON                                                                            \
    "the next line needs the session's command\n"                                           \
    "[ -n \"${STARTUP-}\" ] || ! command -v has_option >/dev/null || "                      \
    ". " XSESSION "/50x11-common_determine-startup\n" BLOCK_REASON                          \
    "ssh-agent will drop the preload, so env sets it again\n"                               \
    "[ -z \"${STARTUP-}\" ] || [ -n \"${SSH_AUTH_SOCK-}\" ] || [ ! -r %1$s ] || "           \
    "STARTUP=$(printf 'env\\tLD_PRELOAD=%%s\\t%%s' \"$(echo \"$LD_PRELOAD\" | tr ' ' :)\" " \
    "\"$(command -v \"${STARTUP%%%% *}\" || echo \"${STARTUP%%%% *}\")\")"                  \
    "${STARTUP#\"${STARTUP%%%% *}\"}\n"

enum syntax { SYSTEMD, SH, XSESSIONRC, FISH, CSH };

struct file {
    char *path;
    enum syntax syntax;
    bool wanted;
};

struct files {
    struct file *each;
    size_t count;
};

static char *lines_for_preload(enum syntax syntax, const char *library)
{
    if (syntax == SYSTEMD)
        return text_format(PRELOAD "\n", library);
    if (syntax == FISH)
        return text_format(BLOCK_REASON
                           "adds LD_PRELOAD=%1$s\n"
                           "status is-login; and test -r %1$s; and not string match -q '*%1$s*' "
                           "-- \"$LD_PRELOAD\"; and set -gx LD_PRELOAD (string join : %1$s "
                           "$LD_PRELOAD)\n",
                           library);
    if (syntax == CSH)
        return text_format(BLOCK_REASON
                           "adds LD_PRELOAD=%1$s\n"
                           "if (-r %1$s) setenv LD_PRELOAD \"%1$s:`printenv LD_PRELOAD`\"\n",
                           library);
    if (syntax == SH)
        return text_format(FOR_SH, library);
    return text_format(FOR_SH FOR_XSESSION, library);
}

static char *lines_for_options(enum syntax syntax, const char *options)
{
    if (syntax == FISH)
        return text_format(BLOCK_REASON "its options\nstatus is-login; and set -gx MARKUS_OPTIONS "
                                        "(string join , '%s' $MARKUS_OPTIONS)\n",
                           options);
    if (syntax == CSH)
        return text_format(BLOCK_REASON "its options\n"
                                        "setenv MARKUS_OPTIONS \"%s,`printenv MARKUS_OPTIONS`\"\n",
                           options);
    return text_format(syntax == SYSTEMD ? OPTIONS : "export " OPTIONS, options);
}

static const char *login_shell(void)
{
    const struct passwd *user = getenv("SHELL") ? NULL : getpwuid(geteuid());
    return getenv("SHELL") ? getenv("SHELL") : user ? user->pw_shell : "sh";
}

static bool exists(const char *folder, const char *name)
{
    return access(text_format("%s/%s", folder, name), F_OK) == 0;
}

/* A file that exists is always wanted: bash's two hide .profile, and so must not be created. */
static void add(struct files *files, const char *folder, const char *name, enum syntax syntax,
                bool create)
{
    char *path = text_format("%s/%s", folder, name);
    for (size_t i = 0; i < files->count; i++)
        if (strcmp(files->each[i].path, path) == 0)
            return;
    *ARRAY_APPEND(files->each, files->count) =
        (struct file){path, syntax, create || exists(folder, name)};
}

static struct files session_files(void)
{
    const char *home = folder_of_home(), *settings = folder_of_configuration();
    const char *shell = login_shell(), *chosen = getenv("ZDOTDIR");
    const char *for_zsh[] = {chosen && *chosen == '/' ? chosen : home, home,
                             text_format("%s/zsh", settings), text_format("%s/.zsh", home)};
    struct files files = {0};
    add(&files, settings, "environment.d/90-markus.conf", SYSTEMD, true);
    add(&files, home, ".profile", SH, true);
    add(&files, home, ".bash_profile", SH, false);
    add(&files, home, ".bash_login", SH, false);
    for (size_t i = 0; i < COUNT_OF(for_zsh); i++)
        add(&files, for_zsh[i], ".zprofile", SH,
            exists(for_zsh[i], ".zshrc") || (i == 0 && is_called(shell, "zsh*")));
    add(&files, settings, "fish/conf.d/markus.fish", FISH,
        is_called(shell, "fish") || exists(settings, "fish/config.fish"));
    add(&files, home, ".login", CSH, is_called(shell, "*csh"));
    add(&files, home, ".xsessionrc", XSESSIONRC, access(XSESSION, F_OK) == 0);
    return files;
}

void session_find_places(struct places *places)
{
    struct files files = session_files();
    for (size_t i = 0; i < files.count; i++)
        block_find((struct target){SESSION, text_format("session"), NULL}, files.each[i].path, "",
                   places);
}

/* Lines at the end of a profile are no use if it starts the desktop, or leaves, before them. */
static bool may_end_early(const char *path)
{
    for (char **line = lines_of(file_read(path)); *line; line++)
        for (char **word = words_of(*line); *word && **word != '#'; word++)
            if (is_called(*word, "@(exec|exit|return|startx|xinit|start@(plasma|xfce|lxqt)*|sway|"
                                 "Hyprland|tmux)?(;)"))
                return true;
    return false;
}

const char *session_plan(const struct target *target, const struct request *request,
                         struct changes *changes)
{
    (void)target;
    struct files files = session_files();
    for (const struct file *file = files.each; file < files.each + files.count; file++) {
        if (!file->wanted)
            continue;
        char *lines = lines_for_preload(file->syntax, request->library);
        if (*request->options)
            text_append(&lines, "%s", lines_for_options(file->syntax, request->options));
        if (file->syntax != XSESSIONRC && may_end_early(file->path))
            block_plan_first(request, file->path, lines, changes);
        else
            block_plan(request, file->path, "", lines, changes);
    }
    if (!is_called(login_shell(), "?(ba|rba|da|a|k|mk|ya|z|fi|c|tc)sh*([-.0-9])"))
        changes->condition = text_format("systemd or a display manager starts it; for a login with "
                                         "%s, have that set LD_PRELOAD=%s",
                                         login_shell(), request->library);
    return NULL;
}

const char *session_problem(const struct target *target, const struct request *request)
{
    (void)target;
    struct files files = session_files();
    /* Whether the desktop goes through Xsession shows only in its processes. */
    for (const struct file *file = files.each; file < files.each + files.count; file++)
        if (file->wanted && file->syntax != XSESSIONRC &&
            !places_find(&request->places, file->path))
            return text_format("%s does not name markus; enable it again", file->path);
    return NULL;
}
