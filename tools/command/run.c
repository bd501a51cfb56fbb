/* markus run: starts a program with the library preloaded. */
#include <stdio.h>
#include <string.h>

#include "commands.h"
#include "common/child.h"
#include "common/copies.h"
#include "common/flags.h"
#include "common/library.h"
#include "common/program.h"
#include "common/support.h"
#include "common/wrappers.h"
#include "enable/starter.h"
#include "report/dangling.h"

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
         "      standard error or in FILE\n" REPORT_FLAGS_HELP("0") DANGLING_FLAGS_HELP
         "\nOptions of the library. --no-NAME turns a switch off; SIZE may end in K, M or G.");
    flags_print_help();
    puts("\nThe exit status is that of PROGRAM; or 125 if markus failed, 126 if PROGRAM\n"
         "cannot be run, and 127 if it was not found.");
}

/* Like program_warn, for what the program will start if it is a plain wrapper. */
static bool warn_of_wrapped(char **command)
{
    for (int depth = 0; depth < WRAPPERS_MOST; depth++) {
        struct wrapping wrapping = wrapper_open(command, program_find(*command));
        if (wrapping.drops_preload)
            warning("what %s starts will not be protected: it clears or replaces LD_PRELOAD",
                    *command);
        const char *path = wrapping.command ? program_find(*wrapping.command) : NULL;
        if (!path || wrapping.drops_preload)
            break;
        command = wrapping.command;
        struct outlook outlook = program_outlook(path, program_caller());
        if (outlook.obstacle && outlook.certain)
            return program_warn(*command);
    }
    return true;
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
        fail("%s needs --report-dangling%s", style_flag,
             style.json                ? "; for statistics as JSON, use --stats-file"
             : style.suppressions.path ? "; for the reports of bugs, use --suppress-file"
                                       : "");

    char *library = library_find(chosen);
    if (!program_warn(arguments[0]) || !warn_of_wrapped(arguments)) {
        if (reporting)
            fail("--report-dangling needs a program that can be protected");
        library_unload();
        child_exec(arguments);
    }
    copies_warn(arguments);
    starter_announce(arguments[0]);
    if (reporting)
        dangling_run(arguments, library, destination, &style);
    library_preload(library);
    child_exec(arguments);
}
