/* Under `markus debug`: counts the processes that are checked, keeps the programs that they start
 * in the run, and lists those until they show that they are checked too. Otherwise these do
 * nothing. Safe in a signal handler and in a child of vfork. */
#ifndef MARKUS_DIAGNOSE_LAUNCHES_H
#define MARKUS_DIAGNOSE_LAUNCHES_H

#include "base/base.h"
#include "format/ledger.h"

#include <alloca.h>

/* Once, at start-up: LAUNCH_VACANT if this program is being checked, and otherwise why not. */
void launches_arrive(enum launch_state state);
void launches_count_fork(void);

struct launch {
    char *const *environment; /* the one given, or a copy with what the run needs put back */
    int index;                /* in the ledger, or -1 */
    enum launch_state state;
    bool uncounted;
};

enum launch_kind { LAUNCH_IN_PLACE, LAUNCH_AS_CHILD };

/* The copy lies in the caller's frame. A relative `path` is from `directory`, as for execveat. */
#define LAUNCH(kind, directory, path, environment) \
    launch_begin(kind, directory, path, environment, alloca(launch_room(environment)))
size_t launch_room(char *const *environment);
struct launch launch_begin(enum launch_kind kind, int directory, const char *path,
                           char *const *environment, void *room);
void launch_failed(const struct launch *launch);

/* For glibc's calls that start a shell with the process's own environment. May allocate. */
void launches_mend_environ(void);

#endif
