#include "world/discovery.h"

#include "base/sys.h"
#include "os/own_thread.h"
#include "os/process.h"
#include "os/sandbox.h"
#include "os/unseen.h"
#include "world/threads.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Fields of /proc/PID/stat, counted from the one after the name, and flags of the kernel. */
enum { FIELD_STATE = 0, FIELD_FLAGS = 6, FIELD_THREADS = 17 };
enum { KERNEL_IO_WORKER = 0x10, KERNEL_USER_WORKER = 0x4000 };

/* The kernel's bound on ids. */
enum { MOST_IDS = 1 << 22, PROBES_PER_COUNT = 1024 };

size_t discovery_count(void)
{
    enum { LINKS_OF_EMPTY_DIRECTORY = 2 };
    struct stat status = {0};
    if (sandbox_is_brokered() || sys(newfstatat, AT_FDCWD, "/proc/self/task", &status, 0) < 0)
        return 0;
    return excess(status.st_nlink, LINKS_OF_EMPTY_DIRECTORY);
}

/* A field of a stat file, or "" if there is none. The name before the fields may hold anything. */
static const char *stat_field(const char *text, int field)
{
    const char *at = strrchr(text, ')');
    for (int passed = 0; at && passed <= field; passed++)
        at = strchr(at + 1, ' ');
    return at ? at + 1 : "";
}

bool discovery_finds_inert(pid_t id)
{
    char path[64], text[512];
    snprintf(path, sizeof path, "/proc/self/task/%d/stat", id);
    sys_read_file(path, text, sizeof text);
    unsigned long flags = strtoul(stat_field(text, FIELD_FLAGS), NULL, 10);
    return *stat_field(text, FIELD_STATE) == 'Z' ||
           (flags & (KERNEL_IO_WORKER | KERNEL_USER_WORKER));
}

/* qemu-user makes up this file, with no threads, and lists its own threads among the program's. */
bool discovery_finds_emulator(void)
{
    static enum { UNKNOWN, REAL, EMULATED } machine;
    char text[512];
    if (machine == UNKNOWN && sys_read_file("/proc/self/stat", text, sizeof text) > 0)
        machine = *stat_field(text, FIELD_THREADS) == '0' ? EMULATED : REAL;
    return machine == EMULATED;
}

struct search {
    pid_t caller;
    enum discovery outcome;
    pid_t reader;
    bool saw_caller, missed_some;
};

static bool is_news(pid_t id, pid_t caller)
{
    return id > 0 && id != caller && !own_thread_has_id(id) && !thread_find(id);
}

static bool take_listed(pid_t id, void *context)
{
    struct search *search = context;
    search->saw_caller |= id == search->caller;
    if (id == search->reader || !is_news(id, search->caller) ||
        sys_thread_is_gone(process_id(), id))
        return true;
    struct thread *thread = threads_add(id);
    search->missed_some |= !thread;
    if (thread)
        thread->inert = discovery_finds_inert(id);
    return true;
}

static void read_list(void *argument)
{
    struct search *search = argument;
    if (discovery_finds_emulator()) {
        search->outcome = DISCOVERY_MEANINGLESS;
        return;
    }
    search->reader = sys_gettid();
    bool whole = sys_each_thread(take_listed, search);

    /* A /proc from another PID namespace numbers the threads differently. */
    if (whole && search->saw_caller && !search->missed_some)
        search->outcome = DISCOVERY_DONE;
}

static bool probe(pid_t id, pid_t caller)
{
    return is_news(id, caller) && sys(tgkill, process_id(), id, 0) == 0 && threads_add(id);
}

/* The kernel says of any id whether it is one of our threads. It hands them out in rising order, so
 * a stranger's is likely to be a little above the process's, the newest known one, or zero. */
static enum discovery probe_ids(pid_t caller, size_t missing)
{
    static bool in_vain;
    pid_t newest = caller;
    for_each_thread (thread)
        newest = thread->id > newest ? thread->id : newest;
    size_t counted = discovery_count();
    for (pid_t step = 1; step < (in_vain ? PROBES_PER_COUNT : MOST_IDS); step++) {
        const pid_t ids[] = {process_id() + step, newest + step, step};
        for (size_t i = 0; i < COUNT(ids); i++)
            if (ids[i] < MOST_IDS && probe(ids[i], caller) && !--missing)
                return DISCOVERY_DONE;
        if (step % PROBES_PER_COUNT == 0 && discovery_count() != counted)
            return DISCOVERY_DONE; /* it may have ended */
    }
    in_vain = true;
    return DISCOVERY_FAILED;
}

enum discovery discover_threads(size_t missing)
{
    struct search search = {.caller = sys_gettid(), .outcome = DISCOVERY_FAILED};
    unseen_run(read_list, &search);
    return search.outcome == DISCOVERY_FAILED ? probe_ids(search.caller, missing) : search.outcome;
}
