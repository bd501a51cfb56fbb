/* markus report. */
#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "commands.h"
#include "common/child.h"
#include "common/support.h"
#include "dangling.h"
#include "findings.h"
#include "style.h"

static void print_help(void)
{
    puts("Usage: markus report [OPTION...] FILE...\n"
         "Put names to the raw records that a process wrote: of bugs, for the option\n"
         "error_file, or of dangling pointers, for dangling_file. The FILE - stands for\n"
         "records of bugs on standard input.\n\n" REPORT_FLAGS_HELP("0") DANGLING_FLAGS_HELP
         "\nThe exit status is 0, or 2 if a file is unreadable or damaged.");
}

/* Returns false if the file is of another kind. */
static bool report_findings_in(struct findings *findings, const char *path)
{
    bool is_input = strcmp(path, "-") == 0;
    FILE *file = is_input ? stdin : fopen(path, "re");
    char start[sizeof FINDING_MAGIC] = "", *text = NULL;
    size_t capacity = 0;
    /* A pipe can be read only once, and is left for a record of dangling pointers. */
    bool ours = is_input || (file && pread(fileno(file), start, sizeof start - 1, 0) > 0 &&
                             strcmp(start, FINDING_MAGIC) == 0);
    if (ours && getdelim(&text, &capacity, '\0', file) > 0 &&
        text[findings_report(findings, text, path)]) {
        warning("%s was cut short", path);
        findings->damaged = true;
    }
    free(text);
    if (file && !is_input)
        fclose(file);
    return ours;
}

int command_report(char **arguments)
{
    struct report_style style = REPORT_STYLE_DEFAULT;
    char **paths = arguments;
    size_t count = 0, others = 0;
    for (; *arguments; arguments++) {
        if (**arguments != '-' || !arguments[0][1])
            paths[count++] = *arguments;
        else if (!report_take_flag(&arguments, &style))
            flag_fallback(*arguments, "markus report", print_help);
    }
    if (!count)
        fail("no file given; see 'markus report --help'");

    struct findings findings = {.out = stdout, .style = &style};
    bool in_files = false; /* the library sends one record at a time, on standard input */
    for (size_t i = 0; i < count; i++) {
        if (report_findings_in(&findings, paths[i]))
            in_files |= strcmp(paths[i], "-") != 0;
        else
            paths[others++] = paths[i];
    }
    if (in_files && fflush(stdout) == 0)
        suppressions_write_unused(stderr, &style.suppressions, FOR_BUGS, findings.errors);
    if ((others && !dangling_write(stdout, paths, others, &style, &findings.errors)) ||
        findings.damaged)
        return failure_status;
    return findings.errors ? (int)style.error_status : 0;
}
