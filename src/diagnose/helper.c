#include "diagnose/helper.h"

#include "base/options.h"
#include "os/next.h"
#include "os/sandbox.h"

#include <limits.h>
#include <poll.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

enum { STACK_BYTES = 8 * KIB, FIRST_SPARE_FD = 3, MOST_INHERITED_FDS = 1024 };

/* The two processes that we start run in our memory, until the second has become the command. */
struct launch {
    int command, channel;
    const char *arguments[6], *environment[2];
    _Alignas(16) char stacks[2][STACK_BYTES];
};

static bool is_privileged(void)
{
    return getauxval(AT_SECURE) || sys(getuid, 0) != sys(geteuid, 0) ||
           sys(getgid, 0) != sys(getegid, 0);
}

/* If the library's folder ends in `from`, opens the command in the folder that ends in `to`. It
 * counts only if the two have one owner, since anybody may write to a place such as /tmp/bin. */
static int open_beside(const char *library, const char *from, const char *to)
{
    const char *slash = strrchr(library, '/');
    size_t folder = slash ? (size_t)(slash - library) : 0, kept = folder - strlen(from);
    if (folder < strlen(from) || strncmp(library + kept, from, strlen(from)) != 0)
        return -ENOENT;
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%.*s%s/markus", (int)kept, library, to);
    struct stat ours = {0}, its = {0};
    int fd = sys_open(path, O_PATH | O_NOFOLLOW);
    if (fd < 0 || (!sys(newfstatat, AT_FDCWD, library, &ours, 0) && !sys_status_of(fd, &its) &&
                   its.st_uid == ours.st_uid))
        return fd;
    sys(close, fd);
    return -EPERM;
}

/* In the build folder, in an installed tree that may have moved, or where it was meant to be. */
static int open_command(const char *library)
{
    size_t shared = 0;
    for (size_t i = 0; BINDIR[i] && BINDIR[i] == LIBDIR[i]; i++)
        if (BINDIR[i] == '/')
            shared = i;
    int fd = open_beside(library, "/.libs", "");
    if (fd < 0)
        fd = open_beside(library, &LIBDIR[shared], &BINDIR[shared]);
    return fd < 0 ? sys_open(BINDIR "/markus", O_PATH) : fd;
}

static int become_command(void *context)
{
    const struct launch *launch = context;
    sys(execveat, FIRST_SPARE_FD, "", launch->arguments, launch->environment, AT_EMPTY_PATH);
    return EXIT_FAILURE;
}

/* A process that has called exec always signals its parent, so this one stands in between. */
static int keep_command(void *context)
{
    struct launch *launch = context;
    sys(setpgid, 0, 0);
    sys_signal_action(SIGCHLD, &(struct kernel_action){0}, NULL);
    long channel = sys(fcntl, launch->channel, F_DUPFD, FIRST_SPARE_FD + 1);
    long command = sys(fcntl, launch->command, F_DUPFD, FIRST_SPARE_FD + 1);
    if (sys(dup3, channel, STDIN_FILENO, 0) < 0 || sys(dup3, channel, STDOUT_FILENO, 0) < 0 ||
        sys(dup3, command, FIRST_SPARE_FD, O_CLOEXEC) < 0)
        return EXIT_FAILURE;
    if (sys(close_range, FIRST_SPARE_FD + 1, ~0U, 0) < 0)
        for (int fd = FIRST_SPARE_FD + 1; fd < MOST_INHERITED_FDS; fd++)
            sys(close, fd);

    int status = EXIT_FAILURE;
    pid_t child = NEXT(clone)(become_command, launch->stacks[1] + STACK_BYTES,
                              CLONE_VM | CLONE_VFORK | SIGCHLD, launch);
    while (child > 0 && sys(wait4, child, &status, 0, NULL) == -EINTR)
        continue;
    return status ? EXIT_FAILURE : EXIT_SUCCESS;
}

/* Returns whether the other side finished in time. */
static bool converse(int channel, const struct writer *record, struct writer *answer)
{
    uint64_t deadline = now_ns() + HELPER_PATIENCE_NS;
    for (size_t sent = 0; now_ns() < deadline && answer->used < answer->size - 1;) {
        bool sending = sent < record->used;
        struct pollfd wanted = {channel, sending ? POLLOUT : POLLIN, 0};
        struct timespec left = timespec_from_ns(excess(deadline, now_ns()));
        if (!sys(ppoll, &wanted, 1, &left, NULL, 0))
            return false;
        long moved = sending ? sys(sendto, channel, record->text + sent, record->used - sent,
                                   MSG_DONTWAIT | MSG_NOSIGNAL, NULL, 0)
                             : sys(recvfrom, channel, answer->text + answer->used,
                                   answer->size - 1 - answer->used, MSG_DONTWAIT, NULL, NULL);
        if (moved == -EAGAIN || moved == -EINTR)
            continue;
        if (moved <= 0)
            return !moved && !sending;
        *(sending ? &sent : &answer->used) += (size_t)moved;
        if (sending && sent == record->used)
            sys(shutdown, channel, SHUT_WR);
    }
    return false;
}

static bool run(struct launch *launch, const struct writer *record, struct writer *answer)
{
    int ends[2] = {-1, -1}, status = EXIT_FAILURE;
    if (sys(socketpair, AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        return false;
    launch->channel = ends[1];
    pid_t keeper = NEXT(clone)(keep_command, launch->stacks[0] + STACK_BYTES, CLONE_VM, launch);
    sys(close, ends[1]);
    bool heard = keeper > 0 && converse(ends[0], record, answer);
    if (keeper > 0 && !heard) {
        sys(kill, -keeper, SIGKILL);
        sys(kill, keeper, SIGKILL);
    }
    sys(close, ends[0]);
    while (keeper > 0 && sys(wait4, keeper, &status, __WALL, NULL) == -EINTR)
        continue;
    return heard && !status; /* an answer that was lost would pass for a suppression */
}

bool helper_ask(const char *library_path, const struct writer *record, struct writer *answer)
{
    if (!sandbox_allows(EXTRA_REPORTS) || is_privileged())
        return false;
    char suppressions[OPTION_TEXT_BYTES + 32];
    snprintf(suppressions, sizeof suppressions, "--suppressions=%s",
             option_text(OPT_suppress_file));
    struct launch launch = {
        .command = open_command(library_path),
        .arguments = {"markus", "report", "-"},
        .environment = {"MARKUS_OPTIONS=report_names=0"},
    };
    if (launch.command < 0)
        return false;
    const char **more = &launch.arguments[3];
    if (option(report_format) == REPORT_JSON)
        *more++ = "--json";
    if (option(suppress_file))
        *more = suppressions;

    bool answered = run(&launch, record, answer);
    sys(close, launch.command);
    answer->used = answered ? answer->used : 0;
    answer->text[answer->used] = '\0';
    return answered;
}
