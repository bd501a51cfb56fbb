/* One process's part of the report of dangling pointers. */
#ifndef MARKUS_COMMAND_SECTION_H
#define MARKUS_COMMAND_SECTION_H

#include "style.h"

/* To `json` or `out`, as the style says. Returns the number of groups that are not suppressed. */
size_t section_write(FILE *out, struct json *json, struct record *record,
                     const struct report_style *style);

#endif
