/* What markus report, markus debug and markus run --report-dangling have in common. */
#ifndef MARKUS_COMMAND_STYLE_H
#define MARKUS_COMMAND_STYLE_H

#include <stdio.h>

#include "suppressions.h"

struct report_style {
    bool json;
    long top;          /* groups to show per process: 0 for all, negative for the default */
    long error_status; /* with which to exit if anything is reported, or 0 */
    struct suppressions suppressions;
};

#define REPORT_STYLE_DEFAULT ((struct report_style){.top = -1})

#define REPORT_FLAGS_HELP(usual_status)                                             \
    "  --json\n"                                                                    \
    "      write the report as JSON\n"                                              \
    "  --suppressions=FILE\n"                                                       \
    "      leave out what FILE lists, in lines such as use-after-free:close_file\n" \
    "  --error-exitcode=NUMBER\n"                                                   \
    "      exit with this status if anything is found; 0 never to (default: " usual_status ")\n"

#define DANGLING_FLAGS_HELP \
    "  --top=NUMBER\n"      \
    "      groups to show in full per process; 0 for all (default: a few, and all in JSON)\n"

/* If **arguments is one of those flags, takes it as flag_value does and returns true. */
bool report_take_flag(char ***arguments, struct report_style *style);

/* Opens `path`, or gives standard error if that is NULL. */
FILE *report_open(const char *path);

/* Ends as the program did, or with the style's error status. */
_Noreturn void report_exit(const struct report_style *style, size_t errors, int status);

#endif
