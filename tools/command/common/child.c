#include "child.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "format/summary.h"
#include "support.h"

enum { STATUS_CANNOT_EXECUTE = 126, STATUS_NOT_FOUND = 127, STATUS_SIGNAL_BASE = 128 };

void child_exec(char **arguments)
{
    const char *options = getenv("MARKUS_OPTIONS");
    if (options && strstr(options, "stats=summary")) {
        SCOPED char *pid = text_format("%d", getpid());
        setenv(SUMMARY_PID_VARIABLE, pid, 1);
    }
    execvp(arguments[0], arguments);
    failure_status = errno == ENOENT ? STATUS_NOT_FOUND : STATUS_CANNOT_EXECUTE;
    if (errno == ENOENT && strchr(arguments[0], '/') && access(arguments[0], F_OK) == 0)
        fail("cannot run %s: its interpreter or loader is missing", arguments[0]);
    fail("cannot run %s: %s", arguments[0], strerror(errno));
}

bool child_could_not_start(int status)
{
    return status == W_EXITCODE(STATUS_CANNOT_EXECUTE, 0) ||
           status == W_EXITCODE(STATUS_NOT_FOUND, 0);
}

char *child_make_directory(void)
{
    /* The name must survive MARKUS_OPTIONS, a change of directory, and glob. */
    const char *parent = getenv("TMPDIR");
    if (!parent || parent[0] != '/' || strpbrk(parent, ",%*?[\\"))
        parent = P_tmpdir;
    char *directory = text_format("%s/markus-XXXXXX", parent);
    if (!mkdtemp(directory))
        fail("cannot make a directory in %s: %s", parent, strerror(errno));
    return directory;
}

static bool should_forward(const siginfo_t *received, pid_t child)
{
    /* The terminal signals the whole group, so the child has its own copy; but a hang-up goes to
     * the leader of the session alone. */
    if (received->si_code > 0)
        return received->si_signo == SIGHUP && getsid(0) == getpid();
    return received->si_pid != child;
}

/* Returns whether to go on waiting. */
static bool look_after(struct supervision *supervision)
{
    int status;
    for (pid_t ended; (ended = waitpid(-1, &status, WNOHANG | __WALL)) > 0;) {
        if (ended == supervision->child && !supervision->ended_ns) {
            supervision->status = status;
            supervision->ended_ns = monotonic_ns();
        }
    }
    return (supervision->attend && supervision->attend(supervision)) || !supervision->ended_ns;
}

static void take_signal(struct supervision *supervision, const siginfo_t *received)
{
    int number = received->si_signo;
    if (!supervision->ended_ns && should_forward(received, supervision->child))
        kill(supervision->child, number);
    if (number == SIGTERM || number == SIGINT || number == SIGHUP || number == SIGQUIT) {
        supervision->interruption = number;
        supervision->interrupted_ns = monotonic_ns();
    }
}

int child_supervise(char **arguments, struct supervision *supervision)
{
    static const struct timespec interval = {.tv_nsec = 20 * 1000 * 1000};
    if (supervision->attend && prctl(PR_SET_CHILD_SUBREAPER, 1) != 0)
        fail("cannot follow the descendants of %s: %s", arguments[0], strerror(errno));
    sigset_t awaited;
    sigset_t inherited_mask;
    sigfillset(&awaited);
    /* This process must stop with its job, or the shell would never regain the terminal. */
    sigdelset(&awaited, SIGTSTP);
    sigdelset(&awaited, SIGTTIN);
    sigdelset(&awaited, SIGTTOU);
    sigprocmask(SIG_BLOCK, &awaited, &inherited_mask);
    sighandler_t inherited_action = signal(SIGCHLD, SIG_DFL);

    pid_t parent = getpid();
    pid_t child = fork();
    if (child < 0)
        fail("cannot start %s: %s", arguments[0], strerror(errno));
    if (child == 0) {
        /* SIGKILL cannot be forwarded. */
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        if (getppid() != parent)
            raise(SIGKILL);
        signal(SIGCHLD, inherited_action);
        sigprocmask(SIG_SETMASK, &inherited_mask, NULL);
        if (supervision->prepare)
            supervision->prepare(supervision);
        child_exec(arguments);
    }

    supervision->child = child;
    for (siginfo_t received; look_after(supervision);)
        if (sigtimedwait(&awaited, &received, supervision->attend ? &interval : NULL) > 0)
            take_signal(supervision, &received);
    /* What is still pending was meant for the child. */
    while (sigtimedwait(&awaited, NULL, &(struct timespec){0}) > 0)
        continue;
    sigprocmask(SIG_SETMASK, &inherited_mask, NULL);
    return supervision->status;
}

void child_imitate(int status)
{
    if (WIFEXITED(status))
        exit(WEXITSTATUS(status));
    /* A core of this process would overwrite the program's. */
    prctl(PR_SET_DUMPABLE, 0);
    sigset_t none;
    sigemptyset(&none);
    signal(WTERMSIG(status), SIG_DFL);
    sigprocmask(SIG_SETMASK, &none, NULL);
    raise(WTERMSIG(status));
    exit(STATUS_SIGNAL_BASE + WTERMSIG(status));
}

char *child_capture_all(const char *const *arguments, int *status)
{
    /* A file in memory, unlike a pipe, cannot fill up and leave both sides waiting. */
    int descriptor = memfd_create("markus", MFD_CLOEXEC);
    FILE *out = descriptor < 0 ? NULL : fdopen(descriptor, "w+");
    if (!out)
        fail("cannot make a temporary file: %s", strerror(errno));
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, descriptor, STDOUT_FILENO);
    posix_spawn_file_actions_adddup2(&actions, descriptor, STDERR_FILENO);
    posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    signal(SIGCHLD, SIG_DFL);

    pid_t child;
    int error =
        posix_spawnp(&child, arguments[0], &actions, NULL, (char *const *)arguments, environ);
    if (!error && waitpid(child, status, 0) < 0)
        error = errno;
    posix_spawn_file_actions_destroy(&actions);
    rewind(out);
    char *output = stream_read(out, NULL);
    if (!error)
        return output;
    free(output);
    errno = error;
    return NULL;
}
