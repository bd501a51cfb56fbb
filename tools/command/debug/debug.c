/* markus debug: runs a program on the debugging heap, and reports what it finds as it goes. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "child.h"
#include "commands.h"
#include "findings.h"
#include "flags.h"
#include "library.h"
#include "program.h"
#include "support.h"

enum { STATUS_FOUND = 1, STATUS_DEBUG_FAILED = 125 };

/* Every process appends its records to one file. */
struct watch {
    struct findings findings;
    char *path;
    FILE *records;
    long offset;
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
         "  --library=FILE\n"
         "      preload this libmarkus, instead of the command's own\n" REPORT_FLAGS_HELP(
             "1") "\nThe library's options, which 'markus options' lists, can be given too.\n"
                  "If nothing is found, the exit status is as for 'markus run'.");
}

static void catch_up(pid_t program, void *context)
{
    struct watch *watch = context;
    char *text = NULL;
    size_t capacity = 0;
    watch->findings.main_pid = (uint64_t)program;
    report_leave_environment();
    if (fseek(watch->records, watch->offset, SEEK_SET) == 0 &&
        getdelim(&text, &capacity, '\0', watch->records) > 0)
        watch->offset += (long)findings_report(&watch->findings, text, watch->path);
    free(text);
}

static void export_options(const char *records, const struct report_style *style)
{
    flags_export("debug", "1");
    flags_export("error_file", records);
    if (!style->suppressions_path)
        return;
    char *path = realpath(style->suppressions_path, NULL);
    if (!path)
        fail("cannot use %s: it must be a file", style->suppressions_path);
    flags_export("suppress_file", path);
    free(path);
    /* The library starts us to consult it, which a container's filter evidently allows. */
    if (prctl(PR_GET_SECCOMP) > 0)
        flags_export("syscalls", "all");
}

static void write_json(FILE *out, const char *findings, int status)
{
    fprintf(out, "{\"format\":%d,\"%s\":%d,\"findings\":[\n%s]}\n", FINDING_VERSION,
            WIFEXITED(status) ? "status" : "signal",
            WIFEXITED(status) ? WEXITSTATUS(status) : WTERMSIG(status), findings);
}

static void write_ending(FILE *out, const struct findings *findings, const char *program,
                         int status)
{
    if (!findings->shown && WIFSIGNALED(status) && WTERMSIG(status) != SIGPIPE)
        fprintf(out, "markus: %s ended by signal %d (%s)%s\n", program, WTERMSIG(status),
                strsignal(WTERMSIG(status)), findings->suppressed ? ", at a suppressed bug" : "");
}

static _Noreturn void debug(char **program, const char *library, const char *destination,
                            const struct report_style *style)
{
    FILE *out = report_open(destination);
    char *directory = child_make_directory(), *collected = NULL;
    size_t size;
    struct watch watch = {
        .findings = {.out = style->json ? open_memstream(&collected, &size) : out,
                     .style = style,
                     .separator = ","},
        .path = text_format("%s/errors", directory),
    };
    if (!watch.findings.out || !(watch.records = fopen(watch.path, "w+e")))
        fail("cannot write %s: %s", watch.path, strerror(errno));
    export_options(watch.path, style);
    library_preload(library);

    int status = child_supervise_and(program, catch_up, &watch);
    if (style->json && fclose(watch.findings.out) == 0)
        write_json(out, collected, status);
    else
        write_ending(out, &watch.findings, program[0], status);
    if (fflush(out) != 0 || ferror(out))
        fail("cannot write the report: %s; 'markus report %s' will make it again", strerror(errno),
             watch.path);
    size_t errors = watch.findings.errors;
    if (destination && errors)
        fprintf(stderr, "markus: %zu bug%s found; see %s\n", errors, errors == 1 ? "" : "s",
                destination);
    unlink(watch.path);
    rmdir(directory);
    report_exit(style, errors, status);
}

int command_debug(char **arguments)
{
    failure_status = STATUS_DEBUG_FAILED;
    const char *chosen = NULL, *destination = NULL, *value;
    struct report_style style = REPORT_STYLE_DEFAULT;
    style.error_status = STATUS_FOUND;
    flags_export("own_pools", "0"); /* which would hide the frees of their objects */

    for (; *arguments && **arguments == '-' && strcmp(*arguments, "--") != 0; arguments++) {
        if (strcmp(*arguments, "--keep-going") == 0)
            flags_export("on_error", "continue");
        else if ((value = flag_value(&arguments, "--output")))
            destination = value;
        else if ((value = flag_value(&arguments, "--library")))
            chosen = value;
        else if (text_starts_with(*arguments, "--top") ||
                 !(report_take_flag(&arguments, &style) || flags_take(&arguments)))
            flag_fallback(*arguments, "markus debug", print_help);
    }
    arguments += *arguments && strcmp(*arguments, "--") == 0;
    if (!*arguments)
        fail("no program given; see 'markus debug --help'");
    char *library = library_find(chosen);
    program_warn(arguments[0]);
    debug(arguments, library, destination, &style);
}
