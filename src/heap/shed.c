#include "heap/shed.h"

#include "os/budget.h"
#include "os/pages.h"

enum shedding shed(uintptr_t start, size_t size, enum shedding wanted)
{
    if (wanted == SHED_TABLES && !budget_is_tight() && pages_vacate(start, size))
        return SHED_TABLES;
    if (wanted >= SHED_TABLES && pages_unmap(start, size))
        return SHED_ADDRESSES;
    return pages_discard(start, size) ? SHED_PAGES : SHED_NOTHING;
}

void shed_pages_within(uintptr_t start, uintptr_t end)
{
    start = align_up(start, page_bytes);
    if (start < align_down(end, page_bytes))
        shed(start, align_down(end, page_bytes) - start, SHED_PAGES);
}
