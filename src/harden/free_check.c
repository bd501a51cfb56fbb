#include "harden/free_check.h"

#include "base/report.h"

/* `end` if there is none: the program may still be writing. */
static uintptr_t first_written(uintptr_t start, uintptr_t end)
{
    while (start < end && !*(const volatile char *)start)
        start++;
    return start;
}

void free_check_report(uintptr_t start, size_t size)
{
    uintptr_t at = first_written(start, start + size - 1);
    struct placed block = placed_around(at);
    report_bug((void *)at, NULL, "write after free of %p (%zu bytes) at offset %td",
               (void *)block.start, block.size, (ptrdiff_t)(at - block.start));
}

void free_check_quarantined(uintptr_t start, size_t size)
{
    if (unlikely(!granules_are_zero(start, size)))
        free_check_report(start, size);
}

void free_check_reused_pages(uintptr_t start, size_t size)
{
    if (!granules_are_zero(start, size))
        report_bug(NULL, NULL, "write after free at %p, in a block that an audit had released",
                   (void *)first_written(start, start + size));
}
