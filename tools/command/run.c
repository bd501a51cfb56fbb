/* markus run: starts a program with the library preloaded. */
#include <errno.h>
#include <glob.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "child.h"
#include "commands.h"
#include "flags.h"
#include "library.h"
#include "program.h"
#include "report.h"
#include "support.h"

/* As for env(1): a status that programs seldom use themselves. */
enum { STATUS_RUN_FAILED = 125 };

static void print_help(void)
{
    puts("Usage: markus run [OPTION...] [--] PROGRAM [ARGUMENT...]\n"
         "Run PROGRAM, and the programs that it starts, protected from use-after-free.\n\n"
         "  --library=FILE\n"
         "      preload this libmarkus, instead of the command's own\n"
         "  --report-dangling[=FILE]\n"
         "      when PROGRAM ends, list the freed blocks that are still pointed to, on\n"
         "      standard error or in FILE\n" REPORT_FLAGS_HELP
         "\nOptions of the library. --no-NAME turns a switch off; SIZE may end in K, M or G.");
    flags_print_help();
    puts("\nThe exit status is that of PROGRAM; or 125 if markus failed, 126 if PROGRAM\n"
         "cannot be run, and 127 if it was not found.");
}

/* Returns the wait status of the program. */
static int run_and_report(char **program, const char *library, const char *destination,
                          const struct report_style *style)
{
    /* Opened first, so that a bad name does not cost a whole run. */
    FILE *out = destination ? fopen(destination, "we") : stderr;
    if (!out)
        fail("cannot write %s: %s", destination, strerror(errno));
    char *directory = child_make_directory();
    char *record_name = text_format("%s/%%p.raw", directory);
    flags_export("dangling_file", record_name);
    library_preload(library);

    int status = child_supervise(program);

    /* The tools that name addresses must not leave records or statistics of their own. */
    unsetenv("LD_PRELOAD");
    unsetenv("MARKUS_OPTIONS");
    char *pattern = text_format("%s/*.raw", directory);
    glob_t records = {0};
    if (glob(pattern, 0, NULL, &records) != 0)
        warning("%s left no record of dangling pointers: %s", program[0],
                WIFSIGNALED(status) ? "a signal killed it" : "markus did not serve its malloc");
    report_write(out, records.gl_pathv, records.gl_pathc, style);
    if (fflush(out) != 0 || ferror(out))
        fail("cannot write the report: %s; 'markus report %s' will make it again", strerror(errno),
             pattern);

    for (size_t i = 0; i < records.gl_pathc; i++)
        unlink(records.gl_pathv[i]);
    rmdir(directory);
    globfree(&records);
    free(pattern);
    free(record_name);
    free(directory);
    return status;
}

int command_run(char **arguments)
{
    failure_status = STATUS_RUN_FAILED;
    const char *chosen = NULL;
    const char *destination = NULL;
    const char *style_flag = NULL;
    bool reporting = false;
    struct report_style style = REPORT_STYLE_DEFAULT;

    for (; *arguments && **arguments == '-'; arguments++) {
        const char *flag = *arguments;
        const char *value;
        if (strcmp(flag, "--") == 0) {
            arguments++;
            break;
        }
        if (strcmp(flag, "--report-dangling") == 0) {
            reporting = true;
        } else if ((value = flag_value(&arguments, "--report-dangling"))) {
            reporting = true;
            destination = value;
        } else if ((value = flag_value(&arguments, "--library"))) {
            chosen = value;
        } else if (report_take_flag(&arguments, &style)) {
            style_flag = flag;
        } else if (!flags_take(&arguments)) {
            flag_fallback(flag, "markus run", print_help);
        }
    }
    if (!*arguments)
        fail("no program given; see 'markus run --help'");
    if (style_flag && !reporting)
        fail("%s needs --report-dangling; for statistics as JSON, use --stats-file", style_flag);

    char *library = library_find(chosen);
    program_warn(arguments[0]);
    if (reporting)
        child_imitate(run_and_report(arguments, library, destination, &style));
    library_preload(library);
    child_exec(arguments);
}
