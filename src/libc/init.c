/* The part of the start-up that needs libc and the loader to be ready. */
#include "audit/audit.h"
#include "base/options.h"
#include "base/report.h"
#include "diagnose/diagnose.h"
#include "libc/alloc/firefox_adoption.h"
#include "libc/alloc/malloc.h"
#include "libc/exit.h"
#include "libc/wrap/fork.h"
#include "os/bulletin.h"
#include "os/layout.h"
#include "os/next.h"
#include "os/protections.h"
#include "os/sanitizer.h"
#include "process/startup.h"
#include "world/cancellable.h"

#include <errno.h>

__attribute__((constructor(101))) static void construct(void)
{
    int saved_errno = errno;
    next_look_up_all();
    if (startup_unless_excluded()) {
        cancellable_init();
        fork_install_handlers();
        bool reached = malloc_reaches_us();
        if (reached && !free_is_ours())
            audit_note_wrapped_free();
        const char *obstacle = reached ? NULL : firefox_adopt();
        if (obstacle) {
            report("%s is not protected: %s", program_name(), obstacle);
            bulletin_say(BULLETIN_obstacle, obstacle);
        } else {
            role = ROLE_SERVING;
            protections_note_serving();
            layout_show_beacon(true);
        }
        diagnose_construct(role == ROLE_SERVING);
        exit_prepare_reports();
        allow_own_threads();
    } else if (sanitizer.present) {
        options_reset(); /* for markus_get_option */
    } else {
        diagnose_construct_excluded();
    }
    errno = saved_errno;
}

/* Every program calls this, so the linker keeps -lmarkus even under --as-needed. */
EXPORT int __libc_start_main(int (*main)(int, char **, char **), int argc, char **argv,
                             void (*init)(void), void (*fini)(void), void (*loader_fini)(void),
                             void *stack_end)
{
    return NEXT(__libc_start_main)(main, argc, argv, init, fini, loader_fini, stack_end);
}
