/* The first call to us, which settles our role in this process. */
#ifndef MARKUS_PROCESS_STARTUP_H
#define MARKUS_PROCESS_STARTUP_H

#include "process/arrival.h"
#include "process/configure.h"

enum role {
    ROLE_UNDECIDED,
    ROLE_SERVING,
    ROLE_BYPASSED, /* the program has a malloc of its own, though ours works if it is called */
    ROLE_EXCLUDED, /* by the exclude option, libmarkus.a or a sanitizer: every call is passed on */
};

INTERNAL enum role role;

/* Other libraries' constructors may call us before ours has run. */
COLD void startup_slow(void);

static inline bool startup_unless_excluded(void)
{
    if (unlikely(role == ROLE_UNDECIDED))
        startup_slow();
    return role != ROLE_EXCLUDED;
}

#endif
