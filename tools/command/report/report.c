/* markus report. */
#include <stdlib.h>
#include <string.h>

#include "commands.h"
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

/* Returns whether they were sound. */
static bool report_bugs(struct findings *findings, const char *path, char *text)
{
    struct record_file file = {RECORD_OF_BUG, path, .rest = text};
    for (struct record record; record_read(&file, &record); record_free(&record))
        if (record.ended)
            findings_report(findings, &record.finding, NULL);
    free(text);
    return text && !file.damaged;
}

int command_report(char **arguments)
{
    struct report_style style = REPORT_STYLE_DEFAULT;
    char **paths = arguments;
    size_t count = 0;
    for (; *arguments; arguments++) {
        if (**arguments != '-' || !arguments[0][1])
            paths[count++] = *arguments;
        else if (!report_take_flag(&arguments, &style))
            flag_fallback(*arguments, "markus report", print_help);
    }
    if (!count)
        fail("no file given; see 'markus report --help'");

    struct findings findings = {.out = stdout, .style = &style};
    struct listing listing = {0};
    bool sound = true;
    bool in_files = false; /* the library sends one record at a time, on standard input */
    for (size_t i = 0; i < count; i++) {
        char *text = record_load(paths[i]);
        bool is_input = strcmp(paths[i], "-") == 0;
        if (is_input || (text && text_starts_with(text, FINDING_MAGIC))) {
            sound &= report_bugs(&findings, paths[i], text);
            in_files |= !is_input;
        } else {
            sound &= dangling_add(&listing, paths[i], text);
        }
    }
    if (in_files && fflush(stdout) == 0)
        suppressions_write_unused(stderr, &style.suppressions, RECORD_OF_BUG, findings.errors);
    if (listing.is_wanted)
        findings.errors += dangling_write(stdout, &listing, &style);
    if (!sound)
        return failure_status;
    return findings.errors ? (int)style.error_status : 0;
}
