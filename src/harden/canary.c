#include "harden/canary.h"

#include "base/report.h"

void canary_report_damage(uintptr_t start, size_t size)
{
    uint64_t changed = *(const canary_word *)(start + size) ^ canary_for(start + size);
    if (changed)
        report_fatal("overflow of %p (%zu bytes) at offset %zu", (void *)start, size,
                     size + lowest_bit(changed) / 8);
    report_fatal("underflow of %p (%zu bytes) at offset -1", (void *)start, size);
}
