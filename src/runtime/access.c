#include "runtime/access.h"

#include "base/report.h"
#include "heap/size_class.h"
#include "os/aliases.h"

#include <stdio.h>

void report_access(const char *what, uintptr_t object, size_t object_size, struct access access)
{
    /* A check for red zones reads first, and so it may be the check of a write that has faulted. */
    const char *unless_write = !access.size && classes.gap_bytes ? "access" : "read";
    char how[48];
    (void)snprintf(how, sizeof how, access.size ? "%s of %zu" : "%s",
                   access.write ? "write" : unless_write, access.size);
    if (!object)
        report_bug(NULL, NULL, "%s: %s at %p", what, how, (void *)access.address);
    ptrdiff_t offset = (ptrdiff_t)(untagged(access.address) - untagged(object));
    report_bug((void *)object, NULL, "%s of %p (%zu bytes): %s at offset %td", what,
               (void *)(access.address - (size_t)offset), object_size, how, offset);
}
