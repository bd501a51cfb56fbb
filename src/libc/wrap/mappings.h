/* What the wrappers of mmap and its kin do around the call, whether it is made by name or through
 * syscall(). They keep world/remembered.h up to date, and keep the program out of our window. */
#ifndef MARKUS_LIBC_WRAP_MAPPINGS_H
#define MARKUS_LIBC_WRAP_MAPPINGS_H

#include "base/base.h"

/* Returns the address to ask for instead. */
void *before_mmap(void *address, size_t size, int flags);
void after_mmap(void *result, size_t size, int protection, int flags);

bool before_mprotect(void *address, size_t size, int protection);
void after_mprotect(bool noted, void *address, size_t size, int protection, long result);

/* Makes a call that gives a range this protection. munmap counts as PROT_NONE. */
#define WITH_PROTECTION(address, size, protection, call)           \
    ({                                                             \
        bool noted = before_mprotect(address, size, protection);   \
        __typeof__(call) outcome = call;                           \
        after_mprotect(noted, address, size, protection, outcome); \
        outcome;                                                   \
    })

void before_madvise(void *address, size_t size, int advice);

/* Makes the call too. */
void *watched_mremap(void *address, size_t size, size_t new_size, int flags, void *target);

#endif
