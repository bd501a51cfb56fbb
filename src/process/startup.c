#include "process/startup.h"

#include "base/options.h"
#include "diagnose/diagnose.h"
#include "os/layout.h"
#include "os/process.h"
#include "os/sandbox.h"
#include "os/sanitizer.h"
#include "process/archive.h"
#include "runtime/bounds.h"
#include "runtime/runtime.h"
#include "runtime/tags.h"
#include "world/remembered.h"

#include <errno.h>
#include <unistd.h>

enum role role;

/* The loader's: the address of argc, which the arguments and the environment follow. */
extern void *__libc_stack_end;

/* A function of the executable's .preinit_array may allocate before libc has set `environ`. */
static bool configure_with_environment(void)
{
    if (environ)
        return configure();
    long *count = __libc_stack_end;
    environ = (char **)(count + 1) + *count + 1;
    bool wanted = configure();
    environ = NULL;
    return wanted;
}

void startup_slow(void)
{
    if (sanitizer.present) {
        role = ROLE_EXCLUDED;
        return;
    }
    int saved_errno = errno;
    role = ROLE_BYPASSED;
    options_reset();
    if (archive_takes_precedence()) {
        role = ROLE_EXCLUDED;
        errno = saved_errno;
        return;
    }
    if (!configure_with_environment() || !protections_choose()) {
        role = ROLE_EXCLUDED;
    } else {
        sandbox_init();
        layout_init();
        bounds_choose(); /* while it can still tell whether the code was built with tags */
        tags_choose();
        process_init();
        diagnose_start_heap();
        runtime_start();
        remembered_init();
        arrivals_init();
    }
    errno = saved_errno;
}
