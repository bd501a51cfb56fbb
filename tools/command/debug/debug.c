/* markus debug: runs a program on the debugging heap, and reports what it finds as it goes. */
#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "commands.h"
#include "common/child.h"
#include "common/flags.h"
#include "common/library.h"
#include "common/program.h"
#include "common/support.h"
#include "verdict.h"

enum { STATUS_FOUND = 1, STATUS_DEBUG_FAILED = 125 };

#define SECOND_NS 1000000000ULL

/* How long survivors get before they are mentioned, or after the command has been told to end. */
#define GRACE_NS SECOND_NS

/* A signal that the program outlives by this much was not meant to end the run. */
#define SHUTDOWN_NS (10 * SECOND_NS)

struct run {
    struct supervision supervision;
    char **program;
    const char *destination;
    long wait_s; /* for survivors; negative for no limit */
    bool strict, quiet;
    struct report_style style;
    struct keeper keeper;
    struct findings findings;
};

static void print_help(void)
{
    puts("Usage: markus debug [OPTION...] [--] PROGRAM [ARGUMENT...]\n"
         "Run PROGRAM, and the programs that it starts, so that the first use of a freed\n"
         "block stops it. Show that use, the free, the allocation, and what still points\n"
         "to the block. For files and lines, build with -g.\n\n"
         "  --keep-going\n"
         "      go on after a use after free or a bad free, and report each place once\n"
         "  --output=FILE\n"
         "      write the report here, instead of on standard error\n"
         "  --wait=SECONDS\n"
         "      wait only so long for processes that outlive PROGRAM (default: no limit)\n"
         "  --strict\n"
         "      fail if any process was not checked, or not to its end\n"
         "  --library=FILE\n"
         "      preload this libmarkus, instead of the command's own\n" REPORT_FLAGS_HELP(
             "1") "\nThe library's options, which 'markus options' lists, can be given too.\n"
                  "If nothing is found, the exit status is as for 'markus run', or 125 if no\n"
                  "process could be checked.");
}

/* Survivors are the descendants that have outlived the program, and so have become children of the
 * command. A shell may also have left it strangers: children that are no part of the run, such as
 * the reader of 2> >(tee log), which waits for the command in turn. */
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

static struct process *survivors_list(size_t *count)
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

static bool survivors_exist(void)
{
    if (!stranger_count)
        return has_children();
    size_t count;
    free(survivors_list(&count));
    return count;
}

static void list_program(struct supervision *supervision)
{
    const struct run *run = (struct run *)supervision;
    ledger_add_launch(run->keeper.ledger, run->program[0], getpid(), LAUNCH_UNHEARD);
}

static bool was_interrupted(const struct supervision *supervision)
{
    return supervision->interruption &&
           supervision->interrupted_ns + SHUTDOWN_NS > supervision->ended_ns;
}

static void mention_survivors(struct run *run)
{
    size_t count;
    SCOPED struct process *survivors = survivors_list(&count);
    for (size_t i = 0; i < count; i++)
        fprintf(stderr, "markus: waiting for process %d (%s), which has outlived %s; see --wait\n",
                survivors[i].pid, text_make_printable(survivors[i].name), run->program[0]);
    run->quiet = true;
}

static bool attend(struct supervision *supervision)
{
    struct run *run = (struct run *)supervision;
    run->findings.main_pid = (uint64_t)supervision->child;
    keeper_answer(&run->keeper, &run->findings);
    if (!supervision->ended_ns || !survivors_exist())
        return false;
    uint64_t waited_ns = monotonic_ns() - supervision->ended_ns;
    if ((run->wait_s >= 0 && waited_ns >= (uint64_t)run->wait_s * SECOND_NS) ||
        (waited_ns > GRACE_NS && was_interrupted(supervision)))
        return false;
    if (waited_ns > GRACE_NS && !run->quiet)
        mention_survivors(run);
    return true;
}

static _Noreturn void conclude(const struct run *run, const struct verdict *verdict)
{
    size_t errors = run->findings.errors + verdict->tally.undescribed;
    if (run->destination && errors)
        fprintf(stderr, "markus: %zu bug%s found; see %s\n", errors, errors == 1 ? "" : "s",
                run->destination);
    else if (run->destination)
        verdict_write_text(stderr, verdict);

    bool has_gaps = verdict->tally.escape_count || verdict->survivor_count;
    int status = verdict->status;
    if (!status && verdict->survivor_count && was_interrupted(&run->supervision))
        status = W_EXITCODE(0, run->supervision.interruption);
    else if (!status && (!verdict->tally.checked || (run->strict && has_gaps)))
        status = W_EXITCODE(STATUS_DEBUG_FAILED, 0);
    report_exit(&run->style, errors, status);
}

static _Noreturn void debug(struct run *run)
{
    FILE *out = report_open(run->destination);
    char *collected = NULL;
    run->findings = (struct findings){
        .out = run->style.json ? text_stream(&collected, NULL) : out,
        .style = &run->style,
        .separator = ",",
    };
    run->quiet = run->style.json && !run->destination;
    size_t count;
    strangers = survivors_list(&count);
    stranger_count = count;
    run->keeper = keeper_open();
    child_supervise(run->program, &run->supervision);

    struct verdict verdict = {
        .program = run->program[0], .status = run->supervision.status, .findings = &run->findings};
    verdict.survivors = survivors_list(&verdict.survivor_count);
    verdict.tally = keeper_close(&run->keeper, &run->findings);
    if (!verdict.tally.checked && !run->findings.shown && child_could_not_start(verdict.status))
        child_imitate(verdict.status);
    if (run->style.json) {
        text_stream_close(run->findings.out);
        verdict_write_json(out, &verdict, collected);
    } else {
        verdict_write_text(out, &verdict);
    }
    if (fflush(out) != 0 || ferror(out))
        fail("cannot write the report, which has %zu bugs: %s", run->findings.errors,
             strerror(errno));
    conclude(run, &verdict);
}

int command_debug(char **arguments)
{
    failure_status = STATUS_DEBUG_FAILED;
    const char *chosen = NULL, *value;
    struct run run = {.supervision = {.prepare = list_program, .attend = attend},
                      .wait_s = -1,
                      .style = REPORT_STYLE_DEFAULT};
    run.style.error_status = STATUS_FOUND;
    flags_export("own_pools", "0"); /* which would hide the frees of their objects */

    for (; *arguments && **arguments == '-' && strcmp(*arguments, "--") != 0; arguments++) {
        if (strcmp(*arguments, "--keep-going") == 0)
            flags_export("on_error", "continue");
        else if (strcmp(*arguments, "--strict") == 0)
            run.strict = true;
        else if ((value = flag_value(&arguments, "--wait")))
            run.wait_s = number_or_fail(value, INT_MAX, "a number of seconds for --wait");
        else if ((value = flag_value(&arguments, "--output")))
            run.destination = value;
        else if ((value = flag_value(&arguments, "--library")))
            chosen = value;
        else if (text_starts_with(*arguments, "--top") ||
                 !(report_take_flag(&arguments, &run.style) || flags_take(&arguments)))
            flag_fallback(*arguments, "markus debug", print_help);
    }
    run.program = arguments + (*arguments && strcmp(*arguments, "--") == 0);
    if (!*run.program)
        fail("no program given; see 'markus debug --help'");
    char *library = library_find(chosen);
    if (!program_warn(run.program[0]))
        fail("%s cannot be checked", run.program[0]);
    flags_export("debug", "1");
    library_preload(library);
    debug(&run);
}
