/* How compiled code finds a pointer's tag and its shadow.
 *
 * The span zone is mapped once for each tag. The aliases lie side by side and end at
 * markus_rt_tag_base, where the shadow begins. So with d = pointer - base, which is negative:
 *
 *     the pointer is tagged   if d >> ALIAS_SHIFT is from -TAG_COUNT to -1
 *     its shadow byte is      base[(uint32_t)(d >> TAG_GRANULE_SHIFT)]
 *     the access is allowed   if that byte equals (uint8_t)(d >> ALIAS_SHIFT) */
#ifndef MARKUS_FORMAT_TAG_FORMAT_H
#define MARKUS_FORMAT_TAG_FORMAT_H

enum { TAG_COUNT = 16, TAG_GRANULE_SHIFT = 4, ALIAS_SHIFT = TAG_GRANULE_SHIFT + 32 };

/* The base of a process without tags. No pointer lies just below it. */
#define TAG_BASE_IDLE (1ULL << 63)

#endif
