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
