#include "process/startup.h"

#include "base/options.h"
#include "diagnose/diagnose.h"
#include "os/layout.h"
#include "os/process.h"
#include "process/archive.h"
#include "runtime/bounds.h"
#include "runtime/runtime.h"
#include "runtime/tags.h"
#include "world/remembered.h"

#include <errno.h>

enum role role;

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
    if (!configure()) {
        role = ROLE_EXCLUDED;
    } else {
        protections_choose();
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
