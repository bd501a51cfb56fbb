#include "process/startup.h"

#include "base/options.h"
#include "diagnose/diagnose.h"
#include "markus.h"
#include "os/layout.h"
#include "os/process.h"
#include "process/archive.h"
#include "runtime/bounds.h"
#include "runtime/runtime.h"
#include "runtime/tags.h"
#include "world/remembered.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>

#pragma weak markus_default_options

enum role role;

const char *program_name(void)
{
    const char *path = (const char *)getauxval(AT_EXECFN),
               *slash = path ? strrchr(path, '/') : NULL;
    if (!path)
        return "";
    return slash ? slash + 1 : path;
}

static bool is_excluded(void)
{
    const char *name = program_name();
    for (const char *list = option_text(OPT_exclude); *list; list += *list == ':') {
        list += strspn(list, " ");
        size_t length = strcspn(list, ":"), word = length;
        while (word && list[word - 1] == ' ')
            word--;
        if (word == strlen(name) && !strncmp(list, name, word))
            return true;
        list += length;
    }
    return false;
}

void startup_slow(void)
{
    int saved_errno = errno;
    role = ROLE_BYPASSED;
    options_reset();
    if (archive_takes_precedence()) {
        role = ROLE_EXCLUDED;
        errno = saved_errno;
        return;
    }
    if (markus_default_options)
        options_apply(markus_default_options());
    options_apply(secure_getenv("MARKUS_OPTIONS"));
    if (option(exclude) && is_excluded()) {
        role = ROLE_EXCLUDED;
    } else {
        protections_choose();
        layout_init();
        tags_choose();
        process_init();
        bounds_choose();
        diagnose_start_heap();
        runtime_start();
        remembered_init();
        arrivals_init();
    }
    errno = saved_errno;
}
