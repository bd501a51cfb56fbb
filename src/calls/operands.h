/* The test of one operand of a checked call. What is plainly in order is settled here, and the
 * library judges the rest. */
#ifndef MARKUS_CALLS_OPERANDS_H
#define MARKUS_CALLS_OPERANDS_H

#include "base/base.h"
#include "format/bounds_format.h"
#include "format/call_checks.h"
#include "format/protections.h"
#include "format/tag_format.h"

extern __attribute__((visibility("default"))) uintptr_t markus_rt_tag_base;

#define library markus_rt_call_checks

ALWAYS_INLINE bool has_stale_tag(const void *start)
{
    intptr_t distance = (intptr_t)((uintptr_t)start - markus_rt_tag_base);
    intptr_t tag = distance >> ALIAS_SHIFT;
    const uint8_t *shadow = (const uint8_t *)markus_rt_tag_base;
    return (uintptr_t)tag >= (uintptr_t)-TAG_COUNT &&
           shadow[(uint32_t)(distance >> TAG_GRANULE_SHIFT)] != (uint8_t)tag;
}

/* The test that compiled code makes inline. It reads no page but that of `start`. */
ALWAYS_INLINE bool looks_clear(const void *start, size_t size)
{
    enum { LONGEST_BYTES = 2 * RED_ZONE_BYTES };
    const volatile uint8_t *bytes = start;
    return size - 1 < LONGEST_BYTES &&
           (uintptr_t)start % SMALLEST_PAGE_BYTES + size <= SMALLEST_PAGE_BYTES &&
           bytes[0] != RED_ZONE_VALUE && bytes[size / 2] != RED_ZONE_VALUE &&
           bytes[size - 1] != RED_ZONE_VALUE;
}

/* Whether a range that starts here could be reported, so that its length is worth working out. */
ALWAYS_INLINE bool check_is_needed(const void *start)
{
    return (library.protections & PROTECT(bounds) && start) || has_stale_tag(start);
}

/* For memory whose first byte is about to be touched, if a check is needed. */
ALWAYS_INLINE void check_range(const void *start, size_t size, bool write)
{
    if (unlikely(has_stale_tag(start) || !looks_clear(start, size)))
        library.range(start, size, write);
}

ALWAYS_INLINE void check_transfer(const void *start, size_t size, bool write)
{
    if (library.protections && size)
        library.transfer(start, size, write);
}

/* In characters of `unit` bytes, without the terminator. */
ALWAYS_INLINE size_t text_length(const void *text, size_t unit, size_t most)
{
    most = min_size(most, PTRDIFF_MAX / sizeof(wchar_t));
    return unit == 1 ? library.strnlen(text, most) : library.wcsnlen(text, most);
}

#endif
