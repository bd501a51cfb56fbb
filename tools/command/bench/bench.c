/* markus bench: what protection costs for one command. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/param.h>
#include <sys/wait.h>
#include <unistd.h>

#include "commands.h"
#include "common/child.h"
#include "common/flags.h"
#include "common/library.h"
#include "common/program.h"
#include "common/support.h"
#include "format/summary.h"
#include "outcome.h"

enum { STATUS_PROGRAM_FAILED = 1, MOST_ROUNDS = 10000, MOST_UNASKED_ROUNDS = 200 };
enum { USUAL_US = 5000000, LOG_EVERY_US = 5000000 };

static const char *const side_words[SIDE_COUNT] = {"without markus", "with markus"};

struct bench {
    struct outcome outcome;
    char **environments[SIDE_COUNT];
    size_t rounds; /* 0 until it is settled */
    int expected_status;
    uint64_t round_us; /* how long the last took */
};

static void print_help(void)
{
    puts("Usage: markus bench [OPTION...] [--] PROGRAM [ARGUMENT...]\n"
         "       markus bench [OPTION...] 'SHELL COMMAND'\n"
         "Run a command with and without markus by turns, and compare its time, CPU time\n"
         "and peak memory. Its output is discarded. A file on standard input is replayed.\n\n"
         "  --rounds=NUMBER\n"
         "      pairs of runs (default: as many as take five seconds, from 6 to 200)\n"
         "  --exit-status=NUMBER\n"
         "      the status with which a good run ends (default: 0)\n"
         "  --json\n"
         "      write JSON, with every run\n"
         "  --library=FILE\n"
         "      preload this libmarkus, instead of the command's own\n\n"
         "Options of the library:");
    flags_print_help();
    puts("\nThe exit status is 0, or 1 if a run failed or was not protected, or 2 on an error.");
}

static void clear_progress(void)
{
    if (isatty(STDERR_FILENO))
        fputs("\r\033[K", stderr);
}

/* On a terminal, one line that changes; in a log, a line now and then. */
static void show_progress(const struct bench *bench, enum side side)
{
    static uint64_t next_us;
    bool terminal = isatty(STDERR_FILENO);
    if (!terminal && (!bench->rounds || monotonic_ns() / 1000 < next_us))
        return;
    next_us = monotonic_ns() / 1000 + LOG_EVERY_US;
    size_t done = bench->outcome.count;
    clear_progress();
    if (bench->rounds)
        fprintf(stderr, "Round %zu of %zu, %s; about %s left%s", done + 1, bench->rounds,
                side_words[side], amount_of_time((bench->rounds - done) * bench->round_us).text,
                terminal ? "" : "\n");
    else
        fprintf(stderr, "Warming up, %s", side_words[side]);
}

static void fail_if_bad(const struct bench *bench, enum side side, const struct trial *trial)
{
    int status = trial->status;
    if (trial_interruption || (WIFEXITED(status) && WEXITSTATUS(status) == bench->expected_status))
        return;
    char *text = text_format("%s, the command ", side_words[side]);
    if (WIFSIGNALED(status))
        text_append(&text, "was killed: %s", strsignal(WTERMSIG(status)));
    else
        text_append(&text, "ended with status %d", WEXITSTATUS(status));
    if (WIFEXITED(status) && WEXITSTATUS(status) < 126 && side == WITHOUT && !bench->rounds)
        text_append(&text, "; if that is expected, add --exit-status=%d", WEXITSTATUS(status));
    clear_progress();
    fprintf(stderr, "%smarkus: %s\n", trial->errors, text);
    exit(STATUS_PROGRAM_FAILED);
}

static char **copy_environment(void)
{
    char **copy = NULL;
    size_t count = 0;
    for (char **variable = environ; variable && *variable; variable++)
        *ARRAY_APPEND(copy, count) = *variable;
    return array_extend(copy, count, sizeof *copy);
}

/* Reads and removes the statistics in `directory`. Returns whether markus served a process. */
static bool collect_evidence(const char *directory, uint64_t *audits)
{
    static const char key[] = "\"audits\": ";
    bool served = false;
    for (char **path = folder_list(directory, "*"); *path; path++) {
        SCOPED char *text = file_read(*path);
        if (text && strstr(text, "\"active\": true") && strstr(text, key)) {
            served = true;
            *audits += text_number_after(text, key, 10);
        }
        unlink(*path);
    }
    rmdir(directory);
    return served;
}

/* Fills the caches, and finds out who serves malloc, at a cost that the timed runs do not bear. */
static void warm_up(struct bench *bench, enum side side)
{
    const char *given = getenv("MARKUS_OPTIONS");
    SCOPED char *options = text_format("%s", given ? given : "");
    SCOPED char *directory = child_make_directory(), *name = text_format("%s/%%p", directory);
    bench->environments[side] = copy_environment();
    flags_export("stats_file", name);
    show_progress(bench, side);
    struct trial trial = trial_run(bench->outcome.command, environ);
    bench->round_us += trial.amounts[WALL_US];
    bool served = collect_evidence(directory, &bench->outcome.audits);
    fail_if_bad(bench, side, &trial);
    setenv("MARKUS_OPTIONS", options, 1);

    clear_progress();
    for (char *rest = trial.errors, *line; (line = strsep(&rest, "\n"));)
        if (text_starts_with(line, "markus: "))
            fprintf(stderr, "%s\n", line);
    free(trial.errors);
    if (served == (side == WITH) || trial_interruption)
        return;
    failure_status = STATUS_PROGRAM_FAILED;
    fail("there is nothing to compare: %s", served ? "the command runs markus by itself"
                                                   : "no process reported that markus served it");
}

static void run_round(struct bench *bench)
{
    struct round round;
    for (size_t turn = 0; turn < SIDE_COUNT && !trial_interruption; turn++) {
        /* Neither side always comes first. */
        enum side side = (turn + bench->outcome.count) % SIDE_COUNT;
        show_progress(bench, side);
        struct trial trial = trial_run(bench->outcome.command, bench->environments[side]);
        fail_if_bad(bench, side, &trial);
        memcpy(round.amounts[side], trial.amounts, sizeof trial.amounts);
        free(trial.errors);
    }
    if (trial_interruption)
        return;
    bench->round_us = round.amounts[WITHOUT][WALL_US] + round.amounts[WITH][WALL_US];
    *ARRAY_APPEND(bench->outcome.rounds, bench->outcome.count) = round;
}

static void measure(struct bench *bench, const char *library, size_t rounds)
{
    trials_prepare();
    library_unload();
    warm_up(bench, WITHOUT);
    library_preload(library);
    if (!trial_interruption)
        warm_up(bench, WITH);
    int waiting = 0;
    if (lseek(STDIN_FILENO, 0, SEEK_CUR) < 0 && !isatty(STDIN_FILENO) &&
        ioctl(STDIN_FILENO, FIONREAD, &waiting) == 0 && waiting)
        warning("a pipe cannot be replayed, so the command gets no input; redirect from a file");
    uint64_t fitting = MIN(USUAL_US / (bench->round_us + 1), MOST_UNASKED_ROUNDS);
    bench->rounds = rounds ? rounds : MAX(fitting, ROUNDS_FOR_INTERVAL);
    while (bench->outcome.count < bench->rounds && !trial_interruption)
        run_round(bench);
    clear_progress();
}

/* One word that names no file is a command for the shell, if it looks like one. */
static char **command_of(char **arguments)
{
    static char shell[] = "/bin/sh", flag[] = "-c", *words[] = {shell, flag, NULL, NULL};
    if (arguments[1] || !strpbrk(*arguments, " \t\n|&;<>$*") || access(*arguments, X_OK) == 0)
        return arguments;
    words[2] = *arguments;
    return words;
}

int command_bench(char **arguments)
{
    static struct bench bench;
    const char *chosen = NULL, *value;
    bool json = false;
    size_t rounds = 0;
    for (; *arguments && **arguments == '-'; arguments++) {
        if (strcmp(*arguments, "--") == 0) {
            arguments++;
            break;
        }
        if (strcmp(*arguments, "--json") == 0) {
            json = true;
        } else if ((value = flag_value(&arguments, "--rounds"))) {
            static const char expected[] = "a number of rounds from 1 to 10000";
            if (!(rounds = (size_t)number_or_fail(value, MOST_ROUNDS, expected)))
                fail("'%s' is not %s", value, expected);
        } else if ((value = flag_value(&arguments, "--exit-status"))) {
            bench.expected_status = (int)number_or_fail(value, UINT8_MAX, "an exit status");
        } else if ((value = flag_value(&arguments, "--library"))) {
            chosen = value;
        } else if (!flags_take(&arguments)) {
            flag_fallback(*arguments, "markus bench", print_help);
        }
    }
    if (!*arguments)
        fail("no program given; see 'markus bench --help'");
    bench.outcome.command = command_of(arguments);
    SCOPED char *library = library_find(chosen);
    program_warn(bench.outcome.command[0]);
    measure(&bench, library, rounds);

    if (bench.outcome.count)
        (json ? outcome_print_json : outcome_print_text)(&bench.outcome);
    if (trial_interruption)
        child_imitate(W_EXITCODE(0, fflush(stdout) == 0 ? trial_interruption : SIGPIPE));
    return 0;
}
