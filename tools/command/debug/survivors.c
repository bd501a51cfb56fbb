#include "survivors.h"

#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

static struct process *strangers;
static size_t stranger_count;

static bool has_children(void)
{
    siginfo_t unused;
    return waitid(P_ALL, 0, &unused, WEXITED | WNOHANG | WNOWAIT | __WALL) == 0;
}

static bool is_stranger(pid_t pid)
{
    for (size_t i = 0; i < stranger_count; i++)
        if (strangers[i].pid == pid)
            return true;
    return false;
}

struct process *survivors_list(size_t *count)
{
    size_t total = 0;
    struct process *all =
        has_children() && access("/proc/self", F_OK) == 0 ? process_list(&total) : NULL;
    *count = 0;
    for (size_t i = 0; i < total; i++)
        if (all[i].parent == getpid() && !is_stranger(all[i].pid))
            all[(*count)++] = all[i];
    return all;
}

void survivors_note_strangers(void)
{
    size_t count;
    strangers = survivors_list(&count);
    stranger_count = count;
}

bool survivors_exist(void)
{
    if (!stranger_count)
        return has_children();
    size_t count;
    free(survivors_list(&count));
    return count;
}
