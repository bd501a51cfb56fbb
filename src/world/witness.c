#include "world/witness.h"

#include "base/sys.h"
#include "os/proc.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { TEXT_BYTES = 256 };

static bool read_file_of(pid_t id, const char *name, struct refusals *refusals,
                         char text[TEXT_BYTES])
{
    char path[64];
    snprintf(path, sizeof path, "/proc/self/task/%d/%s", id, name);
    return sys_read_and_close(proc_open(path, refusals), text, TEXT_BYTES) > 0;
}

/* The file holds "running", or the call's number, its arguments if it is one, and sp and ip. */
enum sight witness_call(pid_t id, struct system_call *call)
{
    static struct refusals refusals;
    char text[TEXT_BYTES], *at = text;
    if (!read_file_of(id, "syscall", &refusals, text))
        return SIGHT_HIDDEN;
    if (text[0] == 'r')
        return SIGHT_RUNNING;
    *call = (struct system_call){.number = strtol(at, &at, 10)};
    for (size_t i = 0; call->number >= 0 && i < COUNT(call->arguments); i++)
        call->arguments[i] = (long)strtoul(at, &at, 16);
    call->sp = strtoul(at, &at, 16);
    call->ip = strtoul(at, &at, 16);
    return SIGHT_BLOCKED;
}

/* The file names a function of the kernel's. One that we do not know only costs memory. */
enum channel witness_channel(pid_t id)
{
    static const struct {
        const char *part;
        enum channel channel;
    } known[] = {
        {"futex", CHANNEL_FUTEX},          {"pipe_read", CHANNEL_UNTIMED},
        {"eventfd_read", CHANNEL_UNTIMED}, {"timerfd_read", CHANNEL_UNTIMED},
        {"do_wait_intr", CHANNEL_UNTIMED}, {"wait_woken", CHANNEL_PEER},
        {"n_tty_read", CHANNEL_PEER},      {"unix_stream", CHANNEL_PEER},
        {"sk_wait_data", CHANNEL_PEER},
    };
    static struct refusals refusals;
    char text[TEXT_BYTES];
    if (!read_file_of(id, "wchan", &refusals, text) || text[0] == '0')
        return CHANNEL_NONE;
    for (size_t i = 0; i < COUNT(known); i++)
        if (strstr(text, known[i].part))
            return known[i].channel;
    return strcmp(text, "do_wait") ? CHANNEL_OTHER : CHANNEL_UNTIMED;
}

/* The count follows two times. */
uint64_t witness_turns(pid_t id)
{
    static struct refusals refusals;
    char text[TEXT_BYTES];
    const char *last = read_file_of(id, "schedstat", &refusals, text) ? strrchr(text, ' ') : NULL;
    return last ? strtoull(last, NULL, 10) : 0;
}
