#include "style.h"

#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "common/child.h"
#include "common/support.h"

bool report_take_flag(char ***arguments, struct report_style *style)
{
    const char *value;
    if (strcmp(**arguments, "--json") == 0) {
        style->json = true;
    } else if ((value = flag_value(arguments, "--top"))) {
        style->top = number_or_fail(value, LONG_MAX, "a number of groups for --top");
    } else if ((value = flag_value(arguments, "--error-exitcode"))) {
        style->error_status = number_or_fail(value, UCHAR_MAX, "a status for --error-exitcode");
    } else if ((value = flag_value(arguments, "--suppressions"))) {
        if (style->suppressions.path)
            fail("--suppressions can be given only once");
        suppressions_read(&style->suppressions, value);
    } else {
        return false;
    }
    return true;
}

FILE *report_open(const char *path)
{
    FILE *out = path ? fopen(path, "we") : stderr;
    if (!out)
        fail("cannot write %s: %s", path, strerror(errno));
    return out;
}

void report_exit(const struct report_style *style, size_t errors, int status)
{
    if (errors && style->error_status)
        exit((int)style->error_status);
    child_imitate(status);
}
