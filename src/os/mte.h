/* AArch64's Memory Tagging Extension: each 16 bytes of memory, and each pointer, has a tag of four
 * bits, and an access faults unless they match. On other processors all of this compiles away.
 * Locks: none needed. */
#ifndef MARKUS_OS_MTE_H
#define MARKUS_OS_MTE_H

#include "format/bounds_format.h"
#include "os/ranges.h"

enum { MTE_TAGS = 16, MTE_GUARD_SLOTS = MTE_TAGS - 1 };

INTERNAL bool mte_started;

ALWAYS_INLINE bool mte_is_on(void)
{
#ifdef __aarch64__
    return unlikely(mte_started);
#else
    return false;
#endif
}

/* For this thread and those that it starts. Returns why it cannot, or NULL. */
const char *mte_start(void);

/* Lets these private pages hold tags. Theirs are 0 at first, and again once they are discarded. */
void mte_allow(struct range pages);

/* Takes whole granules, and the low bits of `tag`. */
void mte_tag(uintptr_t start, size_t size, unsigned tag);

/* Sets whether this thread's accesses go unchecked, and returns whether they did. A signal handler
 * begins with them checked. */
bool mte_override_slow(bool unchecked);

ALWAYS_INLINE bool mte_override(bool unchecked)
{
    return mte_is_on() && mte_override_slow(unchecked);
}

ALWAYS_INLINE uintptr_t mte_untagged(uintptr_t address)
{
    return mte_is_on() ? address & ~((uintptr_t)(MTE_TAGS - 1) << MTE_TAG_SHIFT) : address;
}

/* The address, with the tag of the memory there. */
uintptr_t mte_matching(uintptr_t address);

#endif
