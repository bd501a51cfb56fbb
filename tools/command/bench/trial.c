#include "trial.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/child.h"
#include "common/support.h"

enum { ERRORS_BYTES = 1000 };

volatile sig_atomic_t trial_interruption;

static const int stop_signals[] = {SIGINT, SIGTERM, SIGHUP};
static volatile sig_atomic_t running;
static int nothing, errors;
static off_t input_start = -1;

static void on_signal(int number)
{
    trial_interruption = number;
    if (running)
        kill(running, number);
}

void trials_prepare(void)
{
    struct stat input;
    if (fstat(STDIN_FILENO, &input) == 0 && S_ISREG(input.st_mode))
        input_start = lseek(STDIN_FILENO, 0, SEEK_CUR);
    nothing = open("/dev/null", O_RDWR | O_CLOEXEC);
    errors = memfd_create("markus", MFD_CLOEXEC);
    if (nothing < 0 || errors < 0)
        fail("cannot open a file for the program's output: %s", strerror(errno));
    signal(SIGCHLD, SIG_DFL);
    for (size_t i = 0; i < COUNT_OF(stop_signals); i++)
        if (signal(stop_signals[i], on_signal) == SIG_IGN)
            signal(stop_signals[i], SIG_IGN);
}

static uint64_t microseconds(struct timeval time)
{
    return (uint64_t)time.tv_sec * 1000000 + (uint64_t)time.tv_usec;
}

static char *take_errors(void)
{
    char text[ERRORS_BYTES];
    off_t size = lseek(errors, 0, SEEK_END);
    ssize_t length =
        pread(errors, text, sizeof text, size > ERRORS_BYTES ? size - ERRORS_BYTES : 0);
    if (length < 0 || ftruncate(errors, 0) != 0 || lseek(errors, 0, SEEK_SET) != 0)
        fail("cannot read the program's output: %s", strerror(errno));
    return text_format("%.*s", (int)length, text);
}

struct trial trial_run(char **arguments, char **environment)
{
    if (input_start >= 0)
        lseek(STDIN_FILENO, input_start, SEEK_SET);
    uint64_t began = monotonic_ns();
    /* Not vfork: the child's peak would start from all that this process has ever had. */
    pid_t child = fork();
    if (child < 0)
        fail("cannot start %s: %s", arguments[0], strerror(errno));
    if (child == 0) {
        if (input_start < 0)
            dup2(nothing, STDIN_FILENO);
        dup2(nothing, STDOUT_FILENO);
        dup2(errors, STDERR_FILENO);
        environ = environment;
        child_exec(arguments);
    }
    running = child;
    if (trial_interruption)
        kill(child, trial_interruption);

    struct trial trial;
    struct rusage usage;
    if (wait4(child, &trial.status, 0, &usage) != child)
        fail("cannot wait for %s: %s", arguments[0], strerror(errno));
    running = 0;
    trial.amounts[WALL_US] = (monotonic_ns() - began) / 1000;
    trial.amounts[CPU_US] = microseconds(usage.ru_utime) + microseconds(usage.ru_stime);
    trial.amounts[PEAK_BYTES] = (uint64_t)usage.ru_maxrss << 10;
    trial.errors = take_errors();
    return trial;
}
