/* The user's session. systemd's user manager, which starts the programs of GNOME and KDE, reads
 * environment.d; other desktops, and logins on a terminal, read a shell's profile. */
#include <unistd.h>

#include "block.h"
#include "kinds.h"
#include "support.h"

/* All but the first hide .profile from their shell, and must not be created. */
static const char *const profiles[] = {".profile", ".bash_profile", ".bash_login", ".zprofile"};

static char *environment_file(void)
{
    return text_format("%s/environment.d/90-markus.conf", folder_of_configuration());
}

static char *profile(size_t index)
{
    return text_format("%s/%s", folder_of_home(), profiles[index]);
}

void session_find_places(struct places *places)
{
    struct target session = {SESSION, text_format("session"), NULL};
    block_find(session, environment_file(), "", places);
    for (size_t i = 0; i < COUNT_OF(profiles); i++)
        block_find(session, profile(i), "", places);
}

void session_plan(const struct request *request, struct changes *changes)
{
    const char *library = request->library;
    char *preload = text_format("LD_PRELOAD=\"%s${LD_PRELOAD:+:$LD_PRELOAD}\"", library);
    char *plain = text_format("%s\n", preload);
    char *shell = text_format("case :${LD_PRELOAD-}: in *:%s:*) ;; *) [ ! -r %s ] || export %s ;; "
                              "esac\n",
                              library, library, preload);
    if (*request->options) {
        char *options = text_format("MARKUS_OPTIONS=\"%s${MARKUS_OPTIONS:+,$MARKUS_OPTIONS}\"\n",
                                    request->options);
        text_append(&plain, "%s", options);
        text_append(&shell, "export %s", options);
    }
    block_plan(request, environment_file(), "", plain, changes);
    for (size_t i = 0; i < COUNT_OF(profiles); i++)
        if (i == 0 || access(profile(i), F_OK) == 0)
            block_plan(request, profile(i), "", shell, changes);
}
