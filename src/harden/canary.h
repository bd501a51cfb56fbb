/* The canary follows a block's last byte. Seven of its bytes depend on its address and a secret.
 * Their top bits are set, so no text matches them and no audit takes them for a pointer.
 *
 * The eighth is zero. The last byte of a slot therefore always is, and so is the byte before any
 * block, which makes that one a canary too. Where a red zone lies between, audits check that. */
#ifndef MARKUS_HARDEN_CANARY_H
#define MARKUS_HARDEN_CANARY_H

#include "heap/size_class.h"
#include "os/random.h"

enum { CANARY_BYTES = 8 };

typedef uint64_t __attribute__((aligned(1), may_alias)) canary_word;

ALWAYS_INLINE uint64_t canary_for(uintptr_t at)
{
    return (keyed_hash(lasting_key, at) | 0x8080808080808080) >> 8;
}

ALWAYS_INLINE void canary_write(uintptr_t at)
{
    *(canary_word *)at = canary_for(at);
}

ALWAYS_INLINE bool canary_is_intact(uintptr_t start, size_t size)
{
    /* What lies before a page may not be readable. */
    return likely(*(const canary_word *)(start + size) == canary_for(start + size)) &&
           likely(start % SMALLEST_PAGE_BYTES == 0 || classes.gap_bytes ||
                  !((const char *)start)[-1]);
}

#endif
